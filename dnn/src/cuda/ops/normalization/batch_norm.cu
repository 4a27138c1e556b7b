#include "common/ops/normalization/batch_norm.h"
#include "cuda/engines/channels/channels.cuh"
#include "cuda/engines/rows/summaries.cuh"

// BatchNorm and GroupNorm, in the three steps of engines/channels/channels.cuh, which also defines
// cells and sets. SpreadPass gathers the moments of each cell. SetMoments merges them for each set,
// and combines the statistics with the weight and the bias into an Affine for each cell. AffinePass
// applies that, with the residual and the ReLU. Out of training the statistics are given, so the
// first sweep is skipped.

namespace tenon::detail {
namespace cuda {
namespace {

template <class T>
struct SpreadPass {
  using F = Format<T>;
  using State = Spread<typename F::W>;

  std::array<ConstArray, 1> inputs;
  StoredTerms<State> spreads;

  __device__ State open(int64_t /*cell*/) const { return {}; }

  __device__ void take(State (&states)[F::kLanes], const typename F::Values (&x)[1],
                       Slot slot) const {
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      if (slot.has(i)) states[i].add(x[0][i]);
    }
  }

  __device__ void close(int64_t cell, int64_t part, const State& total) const {
    spreads.term(cell, part) = total;
  }
};

template <class W>
struct SetMoments {
  Cells cells;
  StoredTerms<Spread<W>> spreads;
  ForwardStatistics statistics;
  Affine<W>* affines;

  __device__ Spread<double> nothing() const { return {}; }

  __device__ Spread<double> term(int64_t set, int64_t t) const {
    const Cells::Term where = cells.term_of(set, t);
    return spreads.term(where.cell, where.part).widened();
  }

  __device__ void finish(int64_t set, const Spread<double>& all, Team team) const {
    const auto [squares, shrink] = all.usable_squares();
    const Moments moments = Moments::of_shifted(all.count, all.center, all.sum, squares, shrink);
    const ForwardStatistics::Standard standard = statistics.standard(set, moments);
    for (int64_t i = team.member(); i < cells.per_set; i += team.size) {
      const int64_t cell = set * cells.per_set + i;
      affines[cell] = statistics.affine<W>(cells.channel_of(set, cell), standard);
    }
    if (team.leads()) statistics.store(set, moments, standard);
  }
};

template <class T>
struct AffinePass {
  using F = Format<T>;
  using State = Affine<typename F::W>;

  std::array<ConstArray, 2> inputs;  // src and residual.
  const State* affines;
  Array dst;
  bool relu;

  __device__ State open(int64_t cell) const { return affines[cell]; }

  __device__ void take(State (&states)[F::kLanes], const typename F::Values (&x)[2],
                       Slot slot) const {
    typename F::Values y;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      y[i] = (x[0][i] - states[i].center) * states[i].scale + states[i].shift + x[1][i];
      if (relu) y[i] = scalar::relu(y[i]);
    }
    F::store(dst, slot, y);
  }
};

template <class T>
void normalize_channels(const CudaDevice& gpu, const ChannelNorm& norm,
                        const Tensors<BatchNorm>& tensors, const ChannelPlan& plan) {
  using W = typename Format<T>::W;
  const InputsOf<BatchNorm>& in = tensors.in;
  const StoredTerms<Spread<W>> spreads{static_cast<Spread<W>*>(plan.summaries), plan.cells.count};
  auto* const affines = static_cast<Affine<W>*>(plan.coefficients);
  const int64_t parts = norm.training ? plan.parts : 0;
  if (parts > 0) run_sweep(gpu, *plan.sweep, SpreadPass<T>{{in.src}, spreads});
  merge_terms(gpu, SetMoments<W>{plan.cells, spreads, {norm, tensors}, affines}, norm.sets(),
              parts * plan.cells.per_set, plan.cells.per_set);
  if (!plan.sweep) return;
  run_sweep(gpu, *plan.sweep,
            AffinePass<T>{{in.src, in.residual}, affines, tensors.out.dst, norm.relu});
}

template <class Op>
void channel_norm(const Call<Op>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    normalize_channels<T>(gpu_of(call.device), call.problem, Tensors<BatchNorm>(call),
                          call.template scratch<ChannelPlan>());
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<BatchNorm> kernel_table<BatchNorm, Backend::cuda>() {
  return cuda::kChannelKernels<BatchNorm, cuda::channel_norm, kChannelNormPacking>;
}

template <>
KernelTable<GroupNorm> kernel_table<GroupNorm, Backend::cuda>() {
  return cuda::kChannelKernels<GroupNorm, cuda::channel_norm, kChannelNormPacking>;
}

}  // namespace tenon::detail
