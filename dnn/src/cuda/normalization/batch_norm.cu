#include "common/normalization/batch_norm.h"

namespace tenon::detail {

template <>
KernelTable<BatchNorm> kernel_table<BatchNorm, Backend::cuda>() {
  return {};
}

template <>
KernelTable<BatchNormBackward> kernel_table<BatchNormBackward, Backend::cuda>() {
  return {};
}

template <>
KernelTable<GroupNorm> kernel_table<GroupNorm, Backend::cuda>() {
  return {};
}

template <>
KernelTable<GroupNormBackward> kernel_table<GroupNormBackward, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
