#include "common/elementwise/fill.h"

namespace tenon::detail {

template <>
KernelTable<Fill> kernel_table<Fill, Backend::cuda>() {
  return {};
}

template <>
KernelTable<Arange> kernel_table<Arange, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
