#include "common/ops/normalization/layer_norm.h"
#include "cuda/engines/rows/lines.cuh"
#include "cuda/engines/rows/summaries.cuh"

// LayerNorm, RmsNorm and their gradients, on the engine of engines/rows/lines.cuh. Going forward,
// the summary of a line is a Spread, which gives its mean and variance in one pass. RmsNorm is the
// same with the mean held at 0.
//
// Going backward, let h = (src - mean) * rstd and g = grad_dst * weight. Then grad_src is rstd * (g
// - mean(g) - h * mean(g h)), without mean(g) for RmsNorm, so the summary is two sums. The
// gradients of the weight and the bias are sums in the other direction, down the columns. To avoid
// reading the tensors again for those, each thread keeps running sums for its own columns, its
// tallies, in shared memory. Each block stores its tallies when it ends, and a last launch adds
// those of all blocks in a fixed order.

namespace tenon::detail {
namespace cuda {
namespace {

/// A parameter may be absent, or f32 beside 16-bit data.
template <class F>
__device__ typename F::Values load_parameter(ConstArray parameter, Slot columns,
                                             typename F::W otherwise) {
  return parameter ? load_either<F>(parameter, columns) : splat<F::kLanes>(otherwise);
}

/// A tensor that goes with the sum, or none. The engine holds it as an input, unless it is f32
/// beside 16-bit data. Then it is read where it lies each time, mostly from the second-level cache.
struct SumOperand {
  ConstArray held, wide;

  SumOperand(const RowNorm& norm, const std::optional<ConstTensorND>& tensor) {
    (norm.has_wide_sum ? wide : held) = tensor;
  }

  template <class Line>
  __device__ typename Line::F::Values load(const Piece<Line>& piece, int input, int k) const {
    if (held) return piece.input(input, k);
    return wide ? Format<typename Line::W, Line::F::kLanes>::load(wide, piece.slot(k))
                : typename Line::F::Values{};
  }
};

template <class T>
struct NormLine {
  using F = Format<T>;
  using W = typename F::W;
  using Summary = Spread<W>;

  std::array<ConstArray, 2> inputs;  // src and residual.
  SumOperand residual;
  ConstArray weight, bias;
  Array dst, sum;
  W *means, *rstds;  // RmsNorm has no means.
  W eps;

  __device__ void operator()(const Piece<NormLine>& piece) const {
    Summary all;
    const auto add = [&](int k) {
      const typename F::Values x = summed(piece, k);
      const Slot slot = piece.slot(k);
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        if (slot.has(i)) all.add(x[i], means != nullptr);
      }
    };
    if (!piece.summarize(all, add)) return;

    // The mean is center + offset. They are subtracted from x one after the other, because their
    // sum would lose the low bits of the offset when the mean is large.
    const W share = all.count > 0 ? 1 / all.count : 0;
    const W offset = means != nullptr ? all.sum * share : 0;
    const auto [squares, shrink] = all.usable_squares();
    const W variance = scalar::relu(squares * share - (offset * shrink) * (offset * shrink));
    const W rstd = shrink / std::sqrt(variance + eps * shrink * shrink);
    if (piece.leads) rstds[piece.line] = rstd;
    if (piece.leads && means != nullptr) means[piece.line] = all.center + offset;
#pragma unroll 1
    for (int k = 0; k < piece.vectors; ++k) {
      typename F::Values x = summed(piece, k);
      if (sum) store_either<F>(sum, piece.slot(k), x);
      // These are loaded last, because holding them while the sum is made would spill registers.
      const typename F::Values scale = load_parameter<F>(weight, piece.columns(k), 1);
      const typename F::Values shift = load_parameter<F>(bias, piece.columns(k), 0);
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        x[i] = (x[i] - all.center - offset) * rstd * scale[i] + shift[i];
      }
      F::store(dst, piece.slot(k), x);
    }
  }

 private:
  __device__ typename F::Values summed(const Piece<NormLine>& piece, int k) const {
    typename F::Values x = piece.input(0, k);
    if (!residual.held && !residual.wide) return x;
    const typename F::Values more = residual.load(piece, 1, k);
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) x[i] += more[i];
    return x;
  }
};

/// The gradients of a column's weight and bias, from each block.
template <class W>
using ColumnSums = StoredTerms<Sums<W, 2>>;

template <class T>
struct NormGradientLine {
  using F = Format<T>;
  using W = typename F::W;
  using Summary = Sums<W, 2>;  // Of g, and of g h.
  static constexpr int kLanes = F::kLanes;

  std::array<ConstArray, 3> inputs;  // grad_dst, src and grad_sum.
  SumOperand src, grad_sum;
  ConstArray weight;
  const W *means, *rstds;
  Array grad_src;
  ColumnSums<W> of_blocks;  // Its data is null if they are not wanted.
  W share;                  // One over the width.

  __device__ void operator()(const Piece<NormGradientLine>& piece) const {
    const W mean = means != nullptr ? means[piece.line] : 0;
    const W rstd = rstds[piece.line];
    Summary all;
    const auto add = [&](int k) {
      const Slot columns = piece.columns(k);
      const typename F::Values scale = load_parameter<F>(weight, columns, 1);
      const typename F::Values grad = piece.input(0, k);
      const typename F::Values x = src.load(piece, 1, k);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        all.of[0] += grad[i] * scale[i];
        if (columns.has(i)) all.of[1] += grad[i] * scale[i] * ((x[i] - mean) * rstd);
      }
    };
    if (!piece.summarize(all, add)) return;

    const W shift = means != nullptr ? all.of[0] * share : 0;
    const W slope = all.of[1] * share;
#pragma unroll 1
    for (int k = 0; k < piece.vectors; ++k) {
      const typename F::Values scale = load_parameter<F>(weight, piece.columns(k), 1);
      const typename F::Values grad = piece.input(0, k);
      const typename F::Values x = src.load(piece, 1, k);
      typename F::Values result = grad_sum.load(piece, 2, k);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        const W h = (x[i] - mean) * rstd;
        result[i] += rstd * (grad[i] * scale[i] - shift - h * slope);
        if (of_blocks.data == nullptr) continue;
        Pack<W, 2>& sums = tally(k * kLanes + i, thread_in_block());
        const Pack<W, 2> so_far = sums;
        sums = {{so_far[0] + grad[i] * h, so_far[1] + grad[i]}};
      }
      store_either<F>(grad_src, piece.slot(k), result);
    }
  }

  __device__ void clear_tallies(const LinePlan& plan) const {
    if (of_blocks.data == nullptr) return;
    for (int i = 0; i < plan.vectors * kLanes; ++i) tally(i, thread_in_block()) = {};
  }

  /// Adds up the tallies of the block's teams.
  __device__ void store_tallies(const LinePlan& plan) const {
    if (of_blocks.data == nullptr) return;
    __syncthreads();
    const int size = plan.team.size;
    const int64_t first = int64_t{plan.part()} * plan.part_length();
    const auto columns =
        static_cast<int>(std::min<int64_t>(plan.length - first, plan.part_length()));
    for (int column = thread_in_block(); column < columns; column += plan.threads) {
      const int vector = column / kLanes;
      Sums<W, 2> total;
      for (int thread = vector % size; thread < plan.threads; thread += size) {
        const Pack<W, 2> sums = tally(vector / size * kLanes + column % kLanes, thread);
        total.merge({{sums[0], sums[1]}});
      }
      of_blocks.term(first + column, plan.block_in_part()) = total;
    }
  }

 private:
  /// For the i-th of a thread's columns.
  __device__ static Pack<W, 2>& tally(int i, int thread) {
    auto* const all = reinterpret_cast<Pack<W, 2>*>(dynamic_shared<char>() + kMergeBytes);
    return all[i * block_threads() + thread];
  }
};

template <class W>
struct ColumnTotals : ColumnSums<W> {
  ParameterGradients gradients;

  __device__ void finish(int64_t column, const Sums<W, 2>& total, Team team) const {
    if (team.leads()) gradients.store(column, total.of[0], total.of[1]);
  }
};

struct NormPlan : LinePlan {
  NormPlan(const RowNorm& norm, const Device& device, Arena& arena)
      : LinePlan(norm.rows, norm.width, 1, norm.dtype, {2}, gpu_of(device), arena) {}
};

struct NormGradientPlan {
  LinePlan lines;
  void* of_blocks = nullptr;

  NormGradientPlan(const RowNorm& norm, const Device& device, Arena& arena)
      : lines(norm.rows, norm.width, 1, norm.dtype, {3, norm.parameter_gradients ? 2 : 0},
              gpu_of(device), arena) {
    if (!norm.parameter_gradients) return;
    const int64_t bytes = 2 * size_of(wide_dtype(norm.dtype));
    of_blocks = arena.take<std::byte>(lines.blocks_per_part * bytes, norm.width);
  }
};

template <class Op>
void row_norm(const Call<Op>& call) {
  const Tensors<LayerNorm> tensors(call);
  const InputsOf<LayerNorm>& in = tensors.in;
  const OutputsOf<LayerNorm>& out = tensors.out;
  const SumOperand residual(call.problem, in.residual);
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    using W = typename Format<T>::W;
    run_lines(gpu_of(call.device), call.template scratch<NormPlan>(),
              NormLine<T>{.inputs = {in.src, residual.held},
                          .residual = residual,
                          .weight = in.weight,
                          .bias = in.bias,
                          .dst = out.dst,
                          .sum = out.sum,
                          .means = out.mean.as<W>(),
                          .rstds = out.rstd.as<W>(),
                          .eps = static_cast<W>(call.problem.eps)});
  });
}

template <class Op>
void row_norm_backward(const Call<Op>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const RowNorm& norm = call.problem;
  const Tensors<LayerNormBackward> tensors(call);
  const InputsOf<LayerNormBackward>& in = tensors.in;
  const auto plan = call.template scratch<NormGradientPlan>();
  const SumOperand src(norm, in.src);
  const SumOperand grad_sum(norm, in.grad_sum);
  visit_stored(norm.dtype, [&]<class T>(T) {
    using W = typename Format<T>::W;
    const ColumnSums<W> of_blocks{static_cast<Sums<W, 2>*>(plan.of_blocks), norm.width};
    run_lines(gpu, plan.lines,
              NormGradientLine<T>{.inputs = {in.grad_dst, src.held, grad_sum.held},
                                  .src = src,
                                  .grad_sum = grad_sum,
                                  .weight = in.weight,
                                  .means = in.mean.as<W>(),
                                  .rstds = in.rstd.as<W>(),
                                  .grad_src = tensors.out.grad_src,
                                  .of_blocks = of_blocks,
                                  .share = 1 / static_cast<W>(norm.width)});
    if (!norm.parameter_gradients) return;
    merge_terms(gpu, ColumnTotals<W>{of_blocks, {in, tensors.out}}, norm.width,
                plan.lines.blocks_per_part);
  });
}

template <class Op>
constexpr Kernel<Op> kRowNormKernels[] = {{.name = "cuda.lines",
                                           .packing = kRowNormPacking,
                                           .workspace = reserve<NormPlan>,
                                           .run = row_norm<Op>}};

template <class Op>
constexpr Kernel<Op> kRowNormBackwardKernels[] = {{.name = "cuda.lines",
                                                   .packing = kRowNormBackwardPacking,
                                                   .workspace = reserve<NormGradientPlan>,
                                                   .run = row_norm_backward<Op>}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<LayerNorm> kernel_table<LayerNorm, Backend::cuda>() {
  return cuda::kRowNormKernels<LayerNorm>;
}

template <>
KernelTable<LayerNormBackward> kernel_table<LayerNormBackward, Backend::cuda>() {
  return cuda::kRowNormBackwardKernels<LayerNormBackward>;
}

template <>
KernelTable<RmsNorm> kernel_table<RmsNorm, Backend::cuda>() {
  return cuda::kRowNormKernels<RmsNorm>;
}

template <>
KernelTable<RmsNormBackward> kernel_table<RmsNormBackward, Backend::cuda>() {
  return cuda::kRowNormBackwardKernels<RmsNormBackward>;
}

}  // namespace tenon::detail
