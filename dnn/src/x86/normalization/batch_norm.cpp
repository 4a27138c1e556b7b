#include "common/normalization/batch_norm.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<BatchNorm> kernel_table<BatchNorm, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<BatchNormBackward> kernel_table<BatchNormBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<GroupNorm> kernel_table<GroupNorm, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<GroupNormBackward> kernel_table<GroupNormBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
