#include "common/ops/indexing/scatter.h"

#include "common/ops/indexing/scatter_mean.h"
#include "cuda/device/faults.cuh"
#include "cuda/engines/map/map.h"
#include "cuda/engines/scattering/scattering.h"

namespace tenon::detail {
namespace cuda {
namespace {

template <class Engine, class Op>
void scatter_with(const Call<Op>& call) {
  copy_data_to_dst(call);
  call.template scratch<Engine>().run(tensors_of(call));
}

void report_bad_index(const Device& device, const Lookup& problem, IndexArray index) {
  const CudaDevice& gpu = gpu_of(device);
  check_on_device(gpu, {problem.rule, index, gpu.fault_sink()}, problem.index_size(), nullptr);
}

template <class Op>
KernelTable<Op> scatter_kernels() {
  using Mean = MeanScatter<Op, map, report_bad_index>;
  static constexpr Packing<Op> kPacking{.contiguous = {"index", "updates"}};
  static constexpr Kernel<Op> kTable[] = {
      Mean::kernel_for_rows("cuda.scatter_mean.rows"),
      {"cuda.atomic_scatter.rows",
       {.contiguous = {"updates"}},
       unless_index_is_broadcast<Problem<Op>, decline_if<Op, AtomicScatter::declines>>,
       reserve<AtomicScatter>,
       scatter_with<AtomicScatter>},
      {"cuda.sorted_scatter.rows",
       {.contiguous = {"updates"}},
       unless_index_is_broadcast<Problem<Op>, decline_if<Op, SortedScatter::declines>>,
       reserve<SortedScatter>,
       scatter_with<SortedScatter>},
      {"cuda.atomic_scatter", kPacking, decline_if<Op, AtomicScatter::declines>,
       reserve<AtomicScatter>, scatter_with<AtomicScatter>},
      {"cuda.sorted_scatter", kPacking, decline_if<Op, SortedScatter::declines>,
       reserve<SortedScatter>, scatter_with<SortedScatter>},
      Mean::kernel("cuda.scatter_mean")};
  return std::span(kTable).subspan(std::is_same_v<Op, ScatterElements> ? 0 : 3);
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
