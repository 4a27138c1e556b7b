#include "common/reduction/pooling.h"

namespace tenon::detail {

template <>
KernelTable<Pooling> kernel_table<Pooling, Backend::cuda>() {
  return {};
}

template <>
KernelTable<PoolingBackward> kernel_table<PoolingBackward, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
