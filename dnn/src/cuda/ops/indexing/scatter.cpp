#include "common/ops/indexing/scatter.h"

#include "cuda/engines/scattering/scattering.h"

namespace tenon::detail {
namespace cuda {
namespace {

template <class Engine, class Op>
void scatter_with(const Call<Op>& call) {
  copy_data_to_dst(call);
  call.template scratch<Engine>().run(tensors_of(call));
}

template <class Op>
KernelTable<Op> scatter_kernels() {
  static constexpr Packing<Op> kPacking{.contiguous = {"index", "updates"}};
  static constexpr Kernel<Op> kTable[] = {
      {"cuda.atomic_scatter", kPacking, decline_if<Op, AtomicScatter::declines>,
       reserve<AtomicScatter>, scatter_with<AtomicScatter>},
      {"cuda.sorted_scatter", kPacking, decline_if<Op, SortedScatter::declines>,
       reserve<SortedScatter>, scatter_with<SortedScatter>}};
  return kTable;
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<ScatterND> kernel_table<ScatterND, Backend::cuda>() {
  return cuda::scatter_kernels<ScatterND>();
}

template <>
KernelTable<Scatter> kernel_table<Scatter, Backend::cuda>() {
  return cuda::scatter_kernels<Scatter>();
}

template <>
KernelTable<ScatterElements> kernel_table<ScatterElements, Backend::cuda>() {
  return cuda::scatter_kernels<ScatterElements>();
}

}  // namespace tenon::detail
