#include "common/math/formulas.h"
#include "common/ops/normalization/batch_norm.h"
#include "cuda/engines/channels/channels.cuh"

// The gradients of BatchNorm and GroupNorm, in the three steps of engines/channels/channels.cuh,
// which also defines cells and sets. Let g be grad_dst, masked by the ReLU if there is one. All the
// gradients follow from two sums, that of g ("plain") and that of g * (src - mean) ("centered"),
// which SumsPass gathers for each cell. Once those are known, grad_src is linear in g and src.
// SetSlopes works out the coefficients of that function, the slopes, for each cell, and SlopesPass
// applies them.

namespace tenon::detail {
namespace cuda {
namespace {

/// What both sweeps read: grad_dst, src and, with ReLU, dst.
template <class T>
struct GradientInputs {
  using F = Format<T>;
  using W = typename F::W;

  std::array<ConstArray, 3> inputs;

  /// The gradient behind the ReLU.
  __device__ W gradient(const typename F::Values (&x)[3], int lane) const {
    return inputs[2] ? scalar::relu_backward(x[0][lane], x[2][lane]) : x[0][lane];
  }
};

/// GradientSums in the precision of a sweep, and the mean that they are about.
template <class W>
struct CellSums {
  W mean = 0, plain = 0, centered = 0;

  __device__ void merge(const CellSums& other) {
    plain += other.plain;
    centered += other.centered;
  }
};

template <class T>
struct SumsPass : GradientInputs<T> {
  using F = Format<T>;
  using W = typename F::W;
  using State = CellSums<W>;

  Cells cells;
  const W* means;
  StoredTerms<State> sums;

  __device__ State open(int64_t cell) const { return {means[cells.set_of(cell)]}; }

  __device__ void take(State (&states)[F::kLanes], const typename F::Values (&x)[3],
                       Slot slot) const {
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      const W g = this->gradient(x, i);
      if (slot.has(i)) states[i].merge({0, g, g * (x[1][i] - states[i].mean)});
    }
  }

  __device__ void close(int64_t cell, int64_t part, const State& total) const {
    sums.term(cell, part) = total;
  }
};

template <class W>
struct SumsJob {
  Cells cells;
  StoredTerms<CellSums<W>> sums;
  BackwardStatistics statistics;

  __device__ GradientSums nothing() const { return {}; }

  __device__ GradientSums stored(int64_t cell, int64_t part) const {
    const CellSums<W> found = sums.term(cell, part);
    return {found.plain, found.centered};
  }
};

/// Merges the sums of a set, and writes the slopes of its cells. For GroupNorm (`per_sample`), the
/// channels of a set have different weights, so each term is weighted before it is merged. For
/// BatchNorm, a set is one channel, so the weight is applied to the total, and the unweighted total
/// also gives the gradients of the weight and the bias.
template <class W>
struct SetSlopes : SumsJob<W> {
  bool per_sample;
  Slopes<W>* slopes;

  __device__ GradientSums term(int64_t set, int64_t t) const {
    const Cells::Term where = this->cells.term_of(set, t);
    const GradientSums found = this->stored(where.cell, where.part);
    return per_sample ? weighted(found, this->cells.channel_of(set, where.cell)) : found;
  }

  __device__ void finish(int64_t set, const GradientSums& total, Team team) const {
    const BackwardStatistics& of = this->statistics;
    const GradientSums all = per_sample ? total : weighted(total, set);
    const Slopes<W> of_set = of.slopes<W>(set, all);
    for (int64_t i = team.member(); i < this->cells.per_set; i += team.size) {
      const int64_t cell = set * this->cells.per_set + i;
      Slopes<W> own = of_set;
      own.of_grad *= static_cast<W>(of.weight.get(this->cells.channel_of(set, cell), 1));
      slopes[cell] = own;
    }
    if (per_sample || !team.leads()) return;
    of.gradients.store(set, total.centered * of.rstd.get(set), total.plain);
  }

 private:
  __device__ GradientSums weighted(const GradientSums& own, int64_t channel) const {
    const double weight = this->statistics.weight.get(channel, 1);
    return {own.plain * weight, own.centered * weight};
  }
};

/// GroupNorm's parameter gradients: a channel has a term for each part of each sample.
template <class W>
struct ChannelTotals : SumsJob<W> {
  Divider<uint64_t> parts;

  __device__ GradientSums term(int64_t channel, uint64_t t) const {
    const auto part = static_cast<int64_t>(parts.split(t));
    const int64_t cell = static_cast<int64_t>(t) * this->cells.channels + channel;
    const GradientSums found = this->stored(cell, part);
    return {found.plain, found.centered * this->statistics.rstd.get(this->cells.set_of(cell))};
  }

  __device__ void finish(int64_t channel, const GradientSums& total, Team team) const {
    if (team.leads()) this->statistics.gradients.store(channel, total.centered, total.plain);
  }
};

template <class T>
struct SlopesPass : GradientInputs<T> {
  using F = Format<T>;
  using State = Slopes<typename F::W>;

  const State* slopes;
  Array grad_src, grad_residual;
  bool training;

  __device__ State open(int64_t cell) const { return slopes[cell]; }

  __device__ void take(State (&states)[F::kLanes], const typename F::Values (&x)[3],
                       Slot slot) const {
    typename F::Values g;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) g[i] = this->gradient(x, i);
    if (grad_residual) F::store(grad_residual, slot, g);
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      const State& own = states[i];
      g[i] *= own.of_grad;
      if (training) g[i] += (x[1][i] - own.center) * own.rstd * own.of_src + own.shift;
    }
    F::store(grad_src, slot, g);
  }
};

template <class T>
void differentiate_channels(const CudaDevice& gpu, const ChannelNorm& norm,
                            const Tensors<BatchNormBackward>& tensors, const ChannelPlan& plan) {
  using W = typename Format<T>::W;
  const InputsOf<BatchNormBackward>& in = tensors.in;
  const OutputsOf<BatchNormBackward>& out = tensors.out;
  const Cells& cells = plan.cells;
  const int64_t parts = norm.training || norm.parameter_gradients ? plan.parts : 0;
  const SumsJob<W> job{
      cells, {static_cast<CellSums<W>*>(plan.summaries), cells.count}, {norm, tensors}};
  auto* const slopes = static_cast<Slopes<W>*>(plan.coefficients);
  GradientInputs<T> images{{in.grad_dst, in.src, in.dst}};

  if (parts > 0) run_sweep(gpu, *plan.sweep, SumsPass<T>{images, cells, in.mean.as<W>(), job.sums});
  merge_terms(gpu, SetSlopes<W>{job, norm.per_sample, slopes}, norm.sets(), parts * cells.per_set,
              cells.per_set);
  if (norm.per_sample && norm.parameter_gradients) {
    const Divider<uint64_t> by_part(std::max<int64_t>(parts, 1));
    merge_terms(gpu, ChannelTotals<W>{job, by_part}, norm.channels, parts * norm.samples);
  }
  if (!plan.sweep) return;
  if (!norm.training) images.inputs[1] = {};
  run_sweep(gpu, *plan.sweep,
            SlopesPass<T>{images, slopes, out.grad_src, out.grad_residual, norm.training});
}

template <class Op>
void channel_norm_backward(const Call<Op>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    differentiate_channels<T>(gpu_of(call.device), call.problem, Tensors<BatchNormBackward>(call),
                              call.template scratch<ChannelPlan>());
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<BatchNormBackward> kernel_table<BatchNormBackward, Backend::cuda>() {
  return cuda::kChannelKernels<BatchNormBackward, cuda::channel_norm_backward,
                               kChannelNormBackwardPacking>;
}

template <>
KernelTable<GroupNormBackward> kernel_table<GroupNormBackward, Backend::cuda>() {
  return cuda::kChannelKernels<GroupNormBackward, cuda::channel_norm_backward,
                               kChannelNormBackwardPacking>;
}

}  // namespace tenon::detail
