#include "common/normalization/cross_entropy.h"

namespace tenon::detail {

template <>
KernelTable<CrossEntropy> kernel_table<CrossEntropy, Backend::cuda>() {
  return {};
}

template <>
KernelTable<CrossEntropyBackward> kernel_table<CrossEntropyBackward, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
