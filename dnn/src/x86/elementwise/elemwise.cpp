#include "common/elementwise/elemwise.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<Elemwise> kernel_table<Elemwise, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
