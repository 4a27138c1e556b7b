#include "common/ops/movement/relayout.h"

#include "cuda/engines/map/map.h"

namespace tenon::detail {

template <>
KernelTable<Relayout> kernel_table<Relayout, Backend::cuda>() {
  static constexpr auto kTable =
      relayout_kernels<cuda::map>({"cuda.copy", "cuda.cast", "cuda.transpose_cast"});
  return kTable;
}

template <>
KernelTable<Concat> kernel_table<Concat, Backend::cuda>() {
  static constexpr Kernel<Concat> kTable[] = {{.name = "cuda.copy", .run = concat_by_repacking}};
  return kTable;
}

}  // namespace tenon::detail
