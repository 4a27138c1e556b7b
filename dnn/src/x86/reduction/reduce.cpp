#include "common/reduction/reduce.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<Reduce> kernel_table<Reduce, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<ReduceBackward> kernel_table<ReduceBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
