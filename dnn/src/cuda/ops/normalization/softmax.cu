#include "common/ops/normalization/softmax.h"
#include "cuda/engines/rows/column_vectors.cuh"
#include "cuda/engines/rows/lines.cuh"
#include "cuda/engines/rows/summaries.cuh"

// Softmax and its gradient, on the engine of engines/rows/lines.cuh or, along an outer axis, on
// that of column_vectors.cuh. Going forward, the summary of a line is its largest element and its
// sum of exponentials, both found in one pass. Going backward, with y for dst and g for its
// gradient, the summary is sum(g y), and the result is y (g
// - sum(g y)). For the logarithm, they are sum(g) and g - exp(y) sum(g).

namespace tenon::detail {
namespace cuda {
namespace {

template <class T>
struct SoftmaxLine {
  using F = Format<T>;
  using W = typename F::W;
  using Summary = Exponentials<W>;

  std::array<ConstArray, 1> inputs;
  Array dst;
  bool log;

  __device__ void operator()(const Piece<SoftmaxLine>& piece) const {
    Summary all;
    if (!piece.summarize(all, [&](int k) { all.add(piece.input(0, k), piece.slot(k)); })) return;
    const W norm = log ? std::log(all.scale()) : 1 / all.scale();
#pragma unroll 1
    for (int k = 0; k < piece.vectors; ++k) {
      typename F::Values values = piece.input(0, k);
#pragma unroll
      for (W& x : values.lanes) {
        x = log ? x - all.largest() - norm : scalar::quick::decay(x - all.largest()) * norm;
      }
      F::store(dst, piece.slot(k), values);
    }
  }
};

template <class T>
struct SoftmaxGradientLine {
  using F = Format<T>;
  using W = typename F::W;
  using Summary = Sums<W, 1>;

  std::array<ConstArray, 2> inputs;  // grad_dst and dst.
  Array grad_src;
  bool log;

  __device__ void operator()(const Piece<SoftmaxGradientLine>& piece) const {
    Summary total;
    const auto add = [&](int k) {
      const typename F::Values g = piece.input(0, k);
      const typename F::Values y = log ? splat<F::kLanes>(W{1}) : piece.input(1, k);
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) total.of[0] += g[i] * y[i];
    };
    if (!piece.summarize(total, add)) return;
#pragma unroll 1
    for (int k = 0; k < piece.vectors; ++k) {
      typename F::Values g = piece.input(0, k);
      const typename F::Values y = piece.input(1, k);
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        g[i] = log ? g[i] - scalar::quick::decay(y[i]) * total.of[0] : y[i] * (g[i] - total.of[0]);
      }
      F::store(grad_src, piece.slot(k), g);
    }
  }
};

template <class T>
struct SoftmaxColumn {
  using F = Format<T>;
  using W = typename F::W;
  using Summary = Exponentials<W>;
  static constexpr int kRows = 4;

  /// The norm is what a logarithm subtracts, or else what an exponential is multiplied by.
  struct Outcome {
    W largest, norm;
  };

  std::array<ConstArray, 1> inputs;
  Array output;
  bool log;

  __device__ void add(Summary& all, const Pack<W, kRows> (&x)[1], unsigned rows) const {
    all.add(x[0], {0, rows});
  }

  __device__ Outcome conclude(const Summary& all) const {
    return {all.largest(), log ? std::log(all.scale()) : 1 / all.scale()};
  }

  __device__ W result(const Outcome& of, const W (&x)[1]) const {
    const W below = x[0] - of.largest;
    return log ? below - of.norm : scalar::quick::decay(below) * of.norm;
  }
};

template <class T>
struct SoftmaxGradientColumn {
  using F = Format<T>;
  using W = typename F::W;
  using Summary = Sums<W, 1>;
  using Outcome = W;
  static constexpr int kRows = 2;

  std::array<ConstArray, 2> inputs;  // grad_dst and dst.
  Array output;
  bool log;

  __device__ void add(Summary& total, const Pack<W, kRows> (&x)[2], unsigned /*rows*/) const {
#pragma unroll
    for (int k = 0; k < kRows; ++k) total.of[0] += x[0][k] * (log ? W{1} : x[1][k]);
  }

  __device__ W conclude(const Summary& total) const { return total.of[0]; }

  __device__ W result(W total, const W (&x)[2]) const {
    return log ? x[0] - scalar::quick::decay(x[1]) * total : x[1] * (x[0] - total);
  }
};

struct SoftmaxColumns : ColumnVectors {
  SoftmaxColumns(const SoftmaxShape& shape, const Device& device, Arena& arena)
      : ColumnVectors(shape.lines, shape.dtype, gpu_of(device), arena) {}
};

const char* unsuited_to_column_vectors(const SoftmaxShape& shape) {
  return ColumnPlan::declines(shape.lines, 32 / size_of(shape.dtype));
}

void softmax_of_columns(const Call<Softmax>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    run_columns(gpu_of(call.device), call.scratch<SoftmaxColumns>(),
                SoftmaxColumn<T>{{call.in.src}, call.out.dst, call.param.log});
  });
}

void softmax_backward_of_columns(const Call<SoftmaxBackward>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    run_columns(gpu_of(call.device), call.scratch<SoftmaxColumns>(),
                SoftmaxGradientColumn<T>{
                    {call.in.grad_dst, call.in.dst}, call.out.grad_src, call.param.log});
  });
}

template <int kInputs>
struct SoftmaxPlan : LinePlan {
  SoftmaxPlan(const SoftmaxShape& shape, const Device& device, Arena& arena)
      : LinePlan(shape.lines, shape.dtype, {kInputs}, gpu_of(device), arena) {}
};

void softmax(const Call<Softmax>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    run_lines(gpu_of(call.device), call.scratch<SoftmaxPlan<1>>(),
              SoftmaxLine<T>{{call.in.src}, call.out.dst, call.param.log});
  });
}

void softmax_backward(const Call<SoftmaxBackward>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    run_lines(
        gpu_of(call.device), call.scratch<SoftmaxPlan<2>>(),
        SoftmaxGradientLine<T>{{call.in.grad_dst, call.in.dst}, call.out.grad_src, call.param.log});
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Softmax> kernel_table<Softmax, Backend::cuda>() {
  static constexpr Kernel<Softmax> kTable[] = {
      {.name = "cuda.columns",
       .packing = Problem<Softmax>::kPacking,
       .declines = decline_if<Softmax, cuda::unsuited_to_column_vectors>,
       .workspace = reserve<cuda::SoftmaxColumns>,
       .run = cuda::softmax_of_columns},
      {.name = "cuda.lines",
       .packing = Problem<Softmax>::kPacking,
       .workspace = reserve<cuda::SoftmaxPlan<1>>,
       .run = cuda::softmax}};
  return kTable;
}

template <>
KernelTable<SoftmaxBackward> kernel_table<SoftmaxBackward, Backend::cuda>() {
  static constexpr Kernel<SoftmaxBackward> kTable[] = {
      {.name = "cuda.columns",
       .packing = Problem<SoftmaxBackward>::kPacking,
       .declines = decline_if<SoftmaxBackward, cuda::unsuited_to_column_vectors>,
       .workspace = reserve<cuda::SoftmaxColumns>,
       .run = cuda::softmax_backward_of_columns},
      {.name = "cuda.lines",
       .packing = Problem<SoftmaxBackward>::kPacking,
       .workspace = reserve<cuda::SoftmaxPlan<2>>,
       .run = cuda::softmax_backward}};
  return kTable;
}

}  // namespace tenon::detail
