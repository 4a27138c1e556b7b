#include "common/elementwise/random.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<Random> kernel_table<Random, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<Dropout> kernel_table<Dropout, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<DropoutBackward> kernel_table<DropoutBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
