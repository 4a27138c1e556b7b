#include "common/elementwise/relayout.h"

namespace tenon::detail {

template <>
KernelTable<Relayout> kernel_table<Relayout, Backend::cuda>() {
  return {};
}

template <>
KernelTable<Concat> kernel_table<Concat, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
