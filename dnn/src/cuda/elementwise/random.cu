#include "common/elementwise/random.h"

namespace tenon::detail {

template <>
KernelTable<Random> kernel_table<Random, Backend::cuda>() {
  return {};
}

template <>
KernelTable<Dropout> kernel_table<Dropout, Backend::cuda>() {
  return {};
}

template <>
KernelTable<DropoutBackward> kernel_table<DropoutBackward, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
