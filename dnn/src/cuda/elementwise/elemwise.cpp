#include "common/elementwise/elemwise.h"

#include "cuda/elementwise/map.h"

namespace tenon::detail {

template <>
KernelTable<Elemwise> kernel_table<Elemwise, Backend::cuda>() {
  static constexpr Kernel<Elemwise> kTable[] = {
      {.name = "cuda.map",
       .run = [](const Call<Elemwise>& call) { cuda::map(call.device, mapping_of(call)); }}};
  return kTable;
}

}  // namespace tenon::detail
