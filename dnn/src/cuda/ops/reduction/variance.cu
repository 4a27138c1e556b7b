#include "common/ops/reduction/variance.h"
#include "cuda/engines/map/map.h"
#include "cuda/engines/reducer/sweep.cuh"

// Variance and its gradient, by the method of common/ops/reduction/variance.h. One sweep (see
// engines/reducer/sweep.cuh) gathers the Deviations of each output, and a small launch merges them
// if they come in parts. For the gradient, that leaves a Slope for each output in the workspace,
// which a second sweep keeps in registers and applies to the elements.

namespace tenon::detail {
namespace cuda {
namespace {

/// The Deviations of f64 elements, and of the same shrunk, for when the first overflow. Those of
/// narrower elements are widened to this, with nothing shrunk.
struct GuardedDeviations {
  Deviations<double> plain, shrunk;

  __device__ void add(double x) {
    plain.add(x);
    shrunk.add(x * Estimator::kShrink);
  }

  __device__ void merge(const GuardedDeviations& other) {
    plain.merge(other.plain);
    shrunk.merge(other.shrunk);
  }
};

/// Where the Deviations of whole outputs go: to dst and mean, or else to the slopes. It is also the
/// job of `merge_terms` for those of parts.
struct DeviationResults : StoredTerms<GuardedDeviations> {
  Estimator estimator;
  Array dst{}, mean{};
  ConstArray grad_dst{}, grad_mean{};
  Slope* slopes = nullptr;

  __device__ void finish(int64_t i, const GuardedDeviations& all, Team team) const {
    if (team.leads()) store(i, all);
  }

  __device__ void store(int64_t i, const GuardedDeviations& all) const {
    const bool overflowed = all.shrunk.count > 0 && !std::isfinite(all.plain.squares);
    store(i, overflowed ? all.shrunk : all.plain, overflowed ? 1 / Estimator::kShrink : 1);
  }

 private:
  [[gnu::noinline]] __device__ void store(int64_t i, Deviations<double> all, double growth) const {
    const Estimate found = estimator.estimate(all, growth);
    dst.set(i, found.dst);
    mean.set(i, found.mean);
    if (slopes != nullptr) slopes[i] = estimator.slope(found, grad_dst.get(i), grad_mean.get(i));
  }
};

template <class T>
struct DeviationPass {
  using F = Format<T>;
  static constexpr bool kIsF64 = std::is_same_v<T, double>;
  using State = std::conditional_t<kIsF64, GuardedDeviations, Deviations<float>>;

  std::array<ConstArray, 1> inputs;
  DeviationResults results;

  __device__ State open(int64_t /*cell*/) const { return {}; }

  __device__ void take(State (&states)[F::kLanes], const typename F::Values (&x)[1],
                       Slot slot) const {
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      if (slot.has(i)) states[i].add(x[0][i]);
    }
  }

  __device__ void close(int64_t cell, int64_t part, const State& total) const {
    GuardedDeviations all;
    if constexpr (kIsF64) {
      all = total;
    } else {
      all.plain = {total.count, total.center, total.sum, total.squares};
    }
    if (results.data != nullptr) {
      results.term(cell, part) = all;
    } else {
      results.store(cell, all);
    }
  }
};

template <class T>
struct SlopePass {
  using F = Format<T>;
  using State = Slope;

  std::array<ConstArray, 1> inputs;
  const Slope* slopes;
  Array grad_src;

  __device__ State open(int64_t cell) const { return slopes[cell]; }

  __device__ void take(State (&states)[F::kLanes], const typename F::Values (&x)[1],
                       Slot slot) const {
    typename F::Values grad;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) grad[i] = static_cast<typename F::W>(states[i].at(x[0][i]));
    F::store(grad_src, slot, grad);
  }
};

/// The sweep and the workspace, for either direction.
struct DispersionPlan {
  std::optional<Sweep> sweep;  ///< Unless src is empty.
  DeviationResults results;

  template <class Op>
  DispersionPlan(const Problem<Op>& problem, const Device& device, Arena& arena)
      : results{{nullptr, problem.outputs}, problem.estimator} {
    if (problem.is_empty) return;
    sweep.emplace(problem, static_cast<int>(16 / size_of(problem.dtype)), gpu_of(device));
    if (sweep->parts() > 1)
      results.data = arena.take<GuardedDeviations>(sweep->parts(), problem.outputs);
    if (std::is_same_v<Op, VarianceBackward>) results.slopes = arena.take<Slope>(problem.outputs);
  }
};

void find_deviations(const CudaDevice& gpu, const Sweep& sweep, const ConstTensorND& src,
                     const DeviationResults& results) {
  visit_stored(src.layout.dtype(), [&]<class T>(T) {
    run_sweep(gpu, sweep, DeviationPass<T>{{src}, results});
  });
  if (sweep.parts() > 1) merge_terms(gpu, results, results.results, sweep.parts());
}

void variance(const Call<Variance>& call) {
  auto [sweep, results] = call.scratch<DispersionPlan>();
  results.dst = call.out.dst;
  results.mean = call.out.mean;
  if (sweep) return find_deviations(gpu_of(call.device), *sweep, call.in.src, results);
  for (const TensorND& result : {call.out.dst, call.out.mean})
    map(call.device, {Elemwise::Mode::identity, DType::f32, {Scalar(Estimator::kNaN)}, result});
}

void variance_backward(const Call<VarianceBackward>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  auto plan = call.scratch<DispersionPlan>();
  if (!plan.sweep) return;
  const Sweep& sweep = *plan.sweep;
  plan.results.grad_dst = call.in.grad_dst;
  plan.results.grad_mean = call.in.grad_mean;
  find_deviations(gpu, sweep, call.in.src, plan.results);
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    run_sweep(gpu, sweep, SlopePass<T>{{call.in.src}, plan.results.slopes, call.out.grad_src});
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Variance> kernel_table<Variance, Backend::cuda>() {
  static constexpr Kernel<Variance> kTable[] = {{.name = "cuda.sweep",
                                                 .packing = kVariancePacking,
                                                 .workspace = reserve<cuda::DispersionPlan>,
                                                 .run = cuda::variance}};
  return kTable;
}

template <>
KernelTable<VarianceBackward> kernel_table<VarianceBackward, Backend::cuda>() {
  static constexpr Kernel<VarianceBackward> kTable[] = {{.name = "cuda.sweep",
                                                         .packing = kVarianceBackwardPacking,
                                                         .workspace = reserve<cuda::DispersionPlan>,
                                                         .run = cuda::variance_backward}};
  return kTable;
}

}  // namespace tenon::detail
