#include "common/elementwise/elemwise.h"

namespace tenon::detail {

template <>
KernelTable<Elemwise> kernel_table<Elemwise, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
