#include "common/ops/indexing/bincount.h"
#include "cuda/engines/histogram/histogram.cuh"
#include "cuda/engines/scattering/scattering.h"

namespace tenon::detail {
namespace cuda {
namespace {

template <void (*kCount)(const CudaDevice&, const Occurrences&, int64_t*)>
void count_bins(const Call<Bincount>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<Bincount>& problem = call.problem;
  Failures* const failures = call.scratch<FailureScratch>().cleared(gpu);
  int64_t* const dst = call.out.dst.as<int64_t>();
  gpu.clear(call.out.dst);
  const IndexCheck check{problem.rule, IndexArray(call.in.index), gpu.fault_sink()};
  kCount(gpu, {check, problem.count(), problem.bins, failures}, dst);
  clear_if_failed(gpu, failures, dst, problem.bins);
}

template <class Engine>
void sum_weights(const Call<Bincount>& call) {
  gpu_of(call.device).clear(call.out.dst);
  call.scratch<Engine>().run({call.in.weights->data, IndexArray(call.in.index), call.out.dst.data});
}

const char* has_weights(const Problem<Bincount>& problem) {
  return problem.weighted ? "there are weights" : nullptr;
}

const char* bins_unsuited_to_shared(const Problem<Bincount>& problem, const Device& device) {
  if (problem.weighted) return has_weights(problem);
  return unsuited_to_shared(problem.count(), problem.bins, gpu_of(device));
}

template <class Engine>
const char* cannot_sum(const Problem<Bincount>& problem, const Device& device) {
  if (!problem.weighted) return "there are no weights";
  return decline_if<Bincount, Engine::declines>(problem, device);
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Bincount> kernel_table<Bincount, Backend::cuda>() {
  using namespace cuda;
  static constexpr Packing<Bincount> kPacking{.contiguous = {"index", "weights", "dst"}};
  static constexpr Kernel<Bincount> kTable[] = {
      {"cuda.shared_histogram", kPacking, bins_unsuited_to_shared, reserve<FailureScratch>,
       count_bins<count_in_shared>},
      {"cuda.histogram", kPacking, decline_if<Bincount, has_weights>, reserve<FailureScratch>,
       count_bins<count_in_global>},
      {"cuda.atomic_scatter", kPacking, cannot_sum<AtomicScatter>, reserve<AtomicScatter>,
       sum_weights<AtomicScatter>},
      {"cuda.sorted_scatter", kPacking, cannot_sum<SortedScatter>, reserve<SortedScatter>,
       sum_weights<SortedScatter>}};
  return kTable;
}

}  // namespace tenon::detail
