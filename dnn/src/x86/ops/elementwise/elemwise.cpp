#include "common/ops/elementwise/elemwise.h"

#include "x86/engines/map/map.h"

namespace tenon::detail {

template <>
KernelTable<Elemwise> kernel_table<Elemwise, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Elemwise> kTable[] = {
      {.name = "x86.map",
       .run = [](const Call<Elemwise>& call) { x86::simd::map(call.device, mapping_of(call)); }}};
  return kTable;
}

}  // namespace tenon::detail
