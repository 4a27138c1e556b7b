#include "common/ops/elementwise/elemwise.h"

#include "cuda/engines/map/map.h"

namespace tenon::detail {

template <>
KernelTable<Elemwise> kernel_table<Elemwise, Backend::cuda>() {
  static constexpr Kernel<Elemwise> kTable[] = {
      {.name = "cuda.map",
       .run = [](const Call<Elemwise>& call) { cuda::map(call.device, mapping_of(call)); }}};
  return kTable;
}

}  // namespace tenon::detail
