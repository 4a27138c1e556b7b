#include "common/elementwise/relayout.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<Relayout> kernel_table<Relayout, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<Concat> kernel_table<Concat, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
