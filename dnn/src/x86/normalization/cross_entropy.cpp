#include "common/normalization/cross_entropy.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<CrossEntropy> kernel_table<CrossEntropy, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<CrossEntropyBackward>
kernel_table<CrossEntropyBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
