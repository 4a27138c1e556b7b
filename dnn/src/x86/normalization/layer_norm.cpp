#include "common/normalization/layer_norm.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<LayerNorm> kernel_table<LayerNorm, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<LayerNormBackward> kernel_table<LayerNormBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<RmsNorm> kernel_table<RmsNorm, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<RmsNormBackward> kernel_table<RmsNormBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
