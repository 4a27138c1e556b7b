#include "common/reduction/reduce.h"

namespace tenon::detail {

template <>
KernelTable<Reduce> kernel_table<Reduce, Backend::cuda>() {
  return {};
}

template <>
KernelTable<ReduceBackward> kernel_table<ReduceBackward, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
