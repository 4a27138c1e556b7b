#include "common/elementwise/fill.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<Fill> kernel_table<Fill, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<Arange> kernel_table<Arange, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
