#include "common/elementwise/optimizer.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<Sgd> kernel_table<Sgd, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<AdamW> kernel_table<AdamW, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
