#include "common/normalization/softmax.h"

namespace tenon::detail {

template <>
KernelTable<Softmax> kernel_table<Softmax, Backend::cuda>() {
  return {};
}

template <>
KernelTable<SoftmaxBackward> kernel_table<SoftmaxBackward, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
