#include "common/normalization/layer_norm.h"

namespace tenon::detail {

template <>
KernelTable<LayerNorm> kernel_table<LayerNorm, Backend::cuda>() {
  return {};
}

template <>
KernelTable<LayerNormBackward> kernel_table<LayerNormBackward, Backend::cuda>() {
  return {};
}

template <>
KernelTable<RmsNorm> kernel_table<RmsNorm, Backend::cuda>() {
  return {};
}

template <>
KernelTable<RmsNormBackward> kernel_table<RmsNormBackward, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
