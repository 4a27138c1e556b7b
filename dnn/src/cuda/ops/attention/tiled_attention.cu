#include "cuda/device/faults.cuh"
#include "cuda/engines/tiles/tile.cuh"
#include "cuda/ops/attention/tiled_attention.h"

// The method, and the names P, dS and E, are explained in tiled_attention.h.

namespace tenon::detail::cuda {
namespace {

/// The rows of `matrix` from `first` on, as the operand of a Tile. Rows from `end` on read as 0.
template <class W>
__device__ auto rows_of(const ConstMatrix& matrix, int64_t first, int64_t end) {
  return tile_operand(matrix.column_stride == 1, [=](int i, int64_t k) {
    return first + i < end ? matrix.get<W>(first + i, k) : 0;
  });
}

/// The 64 x 64 scores of one head that start at `query` and `key`.
struct ScoreTile {
  int64_t sample, head, query, key;
  int64_t queries, keys;  // The sample's lengths.

  template <class W>
  __device__ Tile<W> product(const ConstHeads& of_queries, const ConstHeads& of_keys, int64_t group,
                             int64_t width) const {
    Tile<W> tile;
    tile.add_product(0, width, rows_of<W>(of_queries.of(sample, head), query, queries),
                     rows_of<W>(of_keys.of(sample, head / group), key, keys));
    return tile;
  }

  __device__ bool sees(const Attending& problem, int row, int column) const {
    return query + row < queries && key + column < problem.keys_seen(keys, query + row + 1);
  }

  template <class W>
  __device__ Tile<W> scores(const Attending& problem) const {
    Tile<W> tile = product<W>(problem.q, problem.k, problem.group, problem.width);
    const ConstMatrix mask = problem.mask.of(sample, head).from(query, key);
    tile.for_each([&](int i, int j, W& score) {
      score = sees(problem, tile.row(i), tile.column(j))
                  ? score * static_cast<W>(problem.scale) + mask.get<W>(tile.row(i), tile.column(j))
                  : neutral<W>(Reduction::max);
    });
    return tile;
  }
};

/// sums += weights, or their transpose, times the first `steps` rows of `matrix`.
template <class W>
__device__ void add_weighted(Tile<W>& sums, Tile<W>& weights, bool transposed,
                             const ConstMatrix& matrix, int64_t steps, int64_t columns) {
  auto& posted = shared<W[kTileSide][kTileSide + 1], struct Weights>();
  weights.for_each(
      [&](int i, int j, W weight) { posted[weights.row(i)][weights.column(j)] = weight; });
  sums.add_product(
      0, std::min<int64_t>(steps, kTileSide),
      tile_operand(!transposed,
                   [&](int i, int64_t k) { return transposed ? posted[k][i] : posted[i][k]; }),
      rows_of<W>(matrix.transposed(), 0, columns));
}

/// Numbers the tiles of a result of [batch, heads, rows, columns]. A result with no columns still
/// has one tile across, so that lse is written.
struct ResultTiles {
  Heads tensor;
  int64_t heads, rows, columns, down, across, count;

  explicit ResultTiles(const TensorND& result)
      : tensor(result),
        heads(result.layout.shape()[1]),
        rows(result.layout.shape()[2]),
        columns(result.layout.shape()[3]),
        down(ceil_div(rows, kTileSide)),
        across(std::max<int64_t>(ceil_div(columns, kTileSide), 1)),
        count(result.layout.shape()[0] * heads * down * across) {}

  struct Place {
    int64_t sample, head, row, column;
  };

  __device__ Place operator[](int64_t i) const {
    return {i / across / down / heads, i / across / down % heads, i / across % down * kTileSide,
            i % across * kTileSide};
  }

  template <class W>
  __device__ void store(const Place& at, Tile<W>& tile) const {
    const Matrix to = tensor.of(at.sample, at.head).from(at.row, at.column);
    tile.for_each([&](int i, int j, W value) {
      if (at.row + tile.row(i) < rows && at.column + tile.column(j) < columns)
        to.set(tile.row(i), tile.column(j), value);
    });
  }
};

template <class W>
__global__ void __launch_bounds__(kThreads)
    attention_kernel(const __grid_constant__ Attending problem,
                     const __grid_constant__ ResultTiles dst, W* lse) {
  constexpr int kOwn = Tile<W>::kOwn;
  for (int64_t task = blockIdx.x; task < dst.count; task += gridDim.x) {
    const ResultTiles::Place at = dst[task];
    ScoreTile pair{
        at.sample, at.head, at.row, 0, problem.queries.of(at.sample), problem.keys.of(at.sample)};
    const int64_t end =
        at.row < pair.queries ? problem.keys_seen(pair.keys, at.row + kTileSide) : 0;
    const ConstMatrix v = problem.v.of(at.sample, at.head / problem.group);
    Tile<W> sums;
    W largest[kOwn];
    W totals[kOwn] = {};
#pragma unroll
    for (W& top : largest) top = std::numeric_limits<W>::lowest();
    for (; pair.key < end; pair.key += kTileSide) {
      Tile<W> weights = pair.scores<W>(problem);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        // A NaN is passed over by the maximum, and ends up in the total.
        W top = largest[i];
#pragma unroll
        for (const W score : weights.sums[i]) top = std::fmax(top, score);
        for (int step = Tile<W>::kAcross / 2; step > 0; step /= 2)
          top = std::fmax(top, __shfl_xor_sync(kAllLanes, top, step));
        const W fall = std::exp(largest[i] - top);
        largest[i] = top;
        totals[i] *= fall;
#pragma unroll
        for (int j = 0; j < kOwn; ++j) {
          totals[i] += weights.sums[i][j] = std::exp(weights.sums[i][j] - top);
          sums.sums[i][j] *= fall;
        }
      }
      add_weighted(sums, weights, false, v.from(pair.key, at.column), end - pair.key,
                   dst.columns - at.column);
    }
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      totals[i] = warp_sum(totals[i], Tile<W>::kAcross);
      const int64_t query = at.row + sums.row(i);
      if (at.column + sums.column(0) > 0 || query >= dst.rows) continue;
      lse[(at.sample * dst.heads + at.head) * dst.rows + query] = largest[i] + std::log(totals[i]);
    }
    sums.for_each([&](int i, int /*j*/, W& sum) { sum = totals[i] == 0 ? 0 : sum / totals[i]; });
    dst.store(at, sums);
  }
}

/// The job for `merge_terms` that computes E for each query.
template <class W>
struct Expectations {
  ConstHeads grad_dst, dst;
  int64_t heads, queries;
  W* results;

  __device__ Sums<W, 1> nothing() const { return {}; }
  __device__ Sums<W, 1> term(int64_t i, int64_t d) const {
    const auto element = [&](const ConstHeads& tensor) {
      return tensor.of(i / queries / heads, i / queries % heads).get<W>(i % queries, d);
    };
    return {{element(grad_dst) * element(dst)}};
  }
  __device__ void finish(int64_t i, const Sums<W, 1>& total, Team team) const {
    if (team.leads()) results[i] = total.of[0];
  }
};

enum class GradientOf : uint8_t { q, k, v };

/// What the gradient kernels read besides the inputs of the forward pass.
template <class W>
struct Saved {
  ConstHeads grad_dst;
  const W *lse, *expected;

  /// P for the gradient of v, and else scale * dS.
  __device__ Tile<W> weights(const Attending& problem, const ScoreTile& pair,
                             GradientOf which) const {
    Tile<W> tile = pair.scores<W>(problem);
    const bool of_v = which == GradientOf::v;
    const Tile<W> slopes =
        pair.product<W>(grad_dst, problem.v, problem.group, of_v ? 0 : problem.value_width);
    const int64_t first =
        (pair.sample * problem.heads + pair.head) * problem.queries.extent + pair.query;
    tile.for_each([&](int i, int j, W& value) {
      const int64_t query = first + tile.row(i);
      if (!pair.sees(problem, tile.row(i), tile.column(j)) ||
          lse[query] == neutral<W>(Reduction::max)) {
        value = 0;
        return;
      }
      value = std::exp(value - lse[query]);
      if (!of_v) value *= (slopes.sums[i][j] - expected[query]) * static_cast<W>(problem.scale);
    });
    return tile;
  }
};

template <class W>
__global__ void __launch_bounds__(kThreads)
    attention_gradient_kernel(const __grid_constant__ Attending problem,
                              const __grid_constant__ Saved<W> saved,
                              const __grid_constant__ ResultTiles result, GradientOf which) {
  const bool of_q = which == GradientOf::q;
  for (int64_t task = blockIdx.x; task < result.count; task += gridDim.x) {
    const ResultTiles::Place at = result[task];
    const int64_t queries = problem.queries.of(at.sample);
    const int64_t keys = problem.keys.of(at.sample);
    // The other side of the scores: keys for a tile of queries, and the reverse.
    const int64_t begin = !of_q && problem.causal ? at.row : 0;
    int64_t end = of_q ? problem.keys_seen(keys, at.row + kTileSide) : queries;
    if (at.row >= (of_q ? queries : keys)) end = 0;
    Tile<W> sums;
    for (int64_t member = 0; member < (of_q ? 1 : problem.group); ++member) {
      const int64_t head = of_q ? at.head : at.head * problem.group + member;
      const ConstMatrix factors =
          of_q ? problem.k.of(at.sample, head / problem.group)
               : (which == GradientOf::k ? problem.q : saved.grad_dst).of(at.sample, head);
      for (int64_t other = begin; other < end; other += kTileSide) {
        const ScoreTile pair{at.sample, head, of_q ? at.row : other, of_q ? other : at.row,
                             queries,   keys};
        Tile<W> weights = saved.weights(problem, pair, which);
        add_weighted(sums, weights, !of_q, factors.from(other, at.column), end - other,
                     result.columns - at.column);
      }
    }
    result.store(at, sums);
  }
}

template <class Op>
void check_lengths(const Call<Op>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  call.problem.template for_each_lengths<Op>(
      call.in, [&](const IndexRule& rule, const ConstTensorND& lengths) {
        check_on_device(gpu, {rule, IndexArray(lengths), gpu.fault_sink()}, lengths.layout.numel(),
                        nullptr);
      });
}

}  // namespace

void TiledAttention::run(const Call<Attention>& call) const {
  const CudaDevice& gpu = gpu_of(call.device);
  const ResultTiles dst(call.out.dst);
  check_lengths(call);
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    launch(gpu, attention_kernel<W>, grid_for(gpu, dst.count, 1), call.problem, dst,
           call.out.lse.as<W>());
  });
}

void TiledAttention::run(const Call<AttentionBackward>& call) const {
  const CudaDevice& gpu = gpu_of(call.device);
  const Attending& problem = call.problem;
  check_lengths(call);
  visit_wide(problem.dtype, [&]<class W>(W) {
    auto* const expected = static_cast<W*>(expected_);
    merge_terms(gpu,
                Expectations<W>{call.in.grad_dst, call.in.dst, problem.heads,
                                problem.queries.extent, expected},
                call.in.lse.layout.numel(), problem.value_width);
    const auto differentiate = [&](const TensorND& gradient, GradientOf which) {
      if (gradient.layout.empty()) return;
      const ResultTiles result(gradient);
      launch(gpu, attention_gradient_kernel<W>, grid_for(gpu, result.count, 1), problem,
             {call.in.grad_dst, call.in.lse.as<W>(), expected}, result, which);
    };
    differentiate(call.out.grad_q, GradientOf::q);
    differentiate(call.out.grad_k, GradientOf::k);
    differentiate(call.out.grad_v, GradientOf::v);
  });
}

}  // namespace tenon::detail::cuda
