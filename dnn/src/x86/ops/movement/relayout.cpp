#include "common/ops/movement/relayout.h"

#include "x86/engines/map/map.h"

namespace tenon::detail {

template <>
KernelTable<Relayout> kernel_table<Relayout, Backend::x86, x86::simd::kIsa>() {
  static constexpr auto kTable =
      relayout_kernels<x86::simd::map>({"x86.copy", "x86.cast", "x86.copy_and_cast"});
  return kTable;
}

template <>
KernelTable<Concat> kernel_table<Concat, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Concat> kTable[] = {{.name = "x86.copy", .run = concat_by_repacking}};
  return kTable;
}

}  // namespace tenon::detail
