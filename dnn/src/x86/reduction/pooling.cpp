#include "common/reduction/pooling.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<Pooling> kernel_table<Pooling, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<PoolingBackward> kernel_table<PoolingBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
