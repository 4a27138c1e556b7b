#include "cuda/engines/tiles/tile.cuh"
#include "cuda/ops/attention/scoring.cuh"
#include "cuda/ops/attention/tiled_attention.h"

// The method, and the names P, dS and E, are explained in frame.h.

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
template <class W>
struct ScoreTile {
  const Scoring<W>& problem;
  const Sequence& sequence;
  int64_t head, query, key;

  __device__ Tile<W> product(const ConstHeads& of_queries, const ConstHeads& of_keys,
                             int64_t width) const {
    Tile<W> tile;
    tile.add_product(
        0, width, rows_of<W>(of_queries.of(sequence.sample, head), query, sequence.queries.end),
        rows_of<W>(of_keys.of(sequence.sample, head / problem.group), key, sequence.keys.end));
    return tile;
  }

  __device__ bool sees(int row, int column) const {
    return sequence.sees(query + row, key + column);
  }

  __device__ Score<W> score(W product, int row, int column) const {
    Score<W> own = problem.has_cap ? problem.capped(product) : problem.scaled(product);
    if (problem.alibi_slopes.array) {
      const int64_t ahead = key + column - (query + row + sequence.diagonal);
      own.value -= alibi(problem.slope_of(sequence.sample, head), static_cast<W>(ahead));
    }
    own.value += problem.mask.of(sequence.sample, head).template get<W>(query + row, key + column);
    return own;
  }

  /// It is not inlined, since a tile would otherwise hold sixteen copies of Philox.
  [[gnu::noinline]] __device__ static W draw(const Attending& problem, int64_t sample, int64_t head,
                                             int64_t query, int64_t key) {
    return problem.kept<W>(sample, head, query, key);
  }

  __device__ W kept(int row, int column) const {
    if (!problem.drops) return 1;
    return draw(problem, sequence.sample, head, query + row, key + column);
  }

  __device__ Tile<W> scores() const {
    Tile<W> tile = product(problem.q, problem.k, problem.width);
    tile.for_each([&](int i, int j, W& value) {
      value = sees(tile.row(i), tile.column(j)) ? score(value, tile.row(i), tile.column(j)).value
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

/// Numbers the tiles of a result of [batch, heads, rows, columns], whose rows are the queries or
/// the keys. A result with no columns still has one tile across, so that lse is written.
struct ResultTiles {
  Heads tensor;
  bool of_queries;
  int64_t columns, down, across, count;

  ResultTiles(const Attending& problem, const TensorND& result, bool has_queries)
      : tensor(result),
        of_queries(has_queries),
        columns(result.layout.shape()[3]),
        down(result.layout.shape()[1] == 0
                 ? 0
                 : problem.blocks(of_queries ? problem.queries : problem.keys, kTileSide)),
        across(std::max<int64_t>(ceil_div(columns, kTileSide), 1)),
        count(result.layout.shape()[1] * down * across) {}

  struct Place : SequenceBlock {
    int64_t head, column;
  };

  __device__ Place at(const Attending& problem, int64_t i) const {
    return {
        problem.block(of_queries ? problem.queries : problem.keys, i / across % down, kTileSide),
        i / across / down, i % across * kTileSide};
  }

  template <class W>
  __device__ void store(const Place& at, Tile<W>& tile) const {
    const Matrix to = tensor.of(at.sequence.sample, at.head).from(at.rows.begin, at.column);
    tile.for_each([&](int i, int j, W value) {
      if (tile.row(i) < at.rows.size() && at.column + tile.column(j) < columns)
        to.set(tile.row(i), tile.column(j), value);
    });
  }
};

/// The largest score so far of each of a thread's rows, and its part of the sum of exp(score -
/// that).
template <class W>
struct RunningSoftmax {
  static constexpr int kOwn = Tile<W>::kOwn;

  W largest[kOwn];
  W totals[kOwn];

  /// A sink is one score that the first thread of each row has taken in already.
  __device__ explicit RunningSoftmax(W sink) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      largest[i] = std::fmax(std::numeric_limits<W>::lowest(), sink);
      totals[i] = Tile<W>::column(0) == 0 ? std::exp(sink - largest[i]) : 0;
    }
  }

  /// Replaces row i of the next tile of scores with their exponentials. It returns the factor by
  /// which earlier sums over the row must be multiplied.
  __device__ W exponentiate(Tile<W>& scores, int i) {
    // A NaN is passed over by the maximum, and ends up in the total.
    W top = largest[i];
#pragma unroll
    for (const W score : scores.sums[i]) top = std::fmax(top, score);
    for (int step = Tile<W>::kAcross / 2; step > 0; step /= 2)
      top = std::fmax(top, __shfl_xor_sync(kAllLanes, top, step));
    const W fall = std::exp(largest[i] - top);
    largest[i] = top;
    totals[i] *= fall;
#pragma unroll
    for (W& score : scores.sums[i]) totals[i] += score = std::exp(score - top);
    return fall;
  }

  /// Adds up the parts of the threads that share each row.
  __device__ void finish() {
#pragma unroll
    for (W& total : totals) total = warp_sum(total, Tile<W>::kAcross);
  }
};

template <class W>
__global__ void __launch_bounds__(kThreads)
    attention_kernel(const __grid_constant__ Scoring<W> problem,
                     const __grid_constant__ ResultTiles dst, W* lse) {
  constexpr int kOwn = Tile<W>::kOwn;
  for (int64_t task = blockIdx.x; task < dst.count; task += gridDim.x) {
    const ResultTiles::Place at = dst.at(problem, task);
    const int64_t sample = at.sequence.sample;
    const RowRange seen = at.sequence.keys_of(at.rows);
    const ConstMatrix v = problem.v.of(sample, at.head / problem.group);
    Tile<W> sums;
    RunningSoftmax<W> softmax(problem.template sink_of<W>(at.head));
    for (ScoreTile<W> pair{problem, at.sequence, at.head, at.rows.begin, seen.begin};
         pair.key < seen.end; pair.key += kTileSide) {
      Tile<W> weights = pair.scores();
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const W fall = softmax.exponentiate(weights, i);
#pragma unroll
        for (W& sum : sums.sums[i]) sum *= fall;
      }
      weights.for_each(
          [&](int i, int j, W& weight) { weight *= pair.kept(sums.row(i), sums.column(j)); });
      add_weighted(sums, weights, false, v.from(pair.key, at.column), seen.end - pair.key,
                   dst.columns - at.column);
    }
    softmax.finish();
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int64_t query = at.rows.begin + sums.row(i);
      if (!at.sequence.queries.contains(query)) softmax.totals[i] = 0;
      if (at.column + sums.column(0) > 0 || query >= at.rows.end) continue;
      lse[problem.place_of(sample, at.head, query)] =
          softmax.totals[i] == 0 ? neutral<W>(Reduction::max)
                                 : softmax.largest[i] + std::log(softmax.totals[i]);
    }
    sums.for_each([&](int i, int /*j*/, W& sum) {
      sum = softmax.totals[i] == 0 ? 0 : sum / softmax.totals[i];
    });
    dst.store(at, sums);
  }
}

/// Replaces the base and the share of each query of a block whose lse is coarse. Usually there is
/// none.
template <class W>
__device__ void renormalize(const Scoring<W>& problem, const SequenceBlock& block, int64_t head,
                            QueryTerms<W>* terms) {
  const int64_t count = block.rows.within(block.sequence.queries).size();
  const auto needs_it = [&](int row) { return row < count && is_coarse(terms[row].base); };
  if (__syncthreads_or(needs_it(thread_in_block()) ? 1 : 0) == 0) return;
  const RowRange seen = block.sequence.keys_of(block.rows);
  RunningSoftmax<W> softmax(problem.template sink_of<W>(head));
  for (ScoreTile<W> pair{problem, block.sequence, head, block.rows.begin, seen.begin};
       pair.key < seen.end; pair.key += kTileSide) {
    Tile<W> scores = pair.scores();
#pragma unroll
    for (int i = 0; i < Tile<W>::kOwn; ++i) softmax.exponentiate(scores, i);
  }
  softmax.finish();
#pragma unroll
  for (int i = 0; i < Tile<W>::kOwn; ++i) {
    if (Tile<W>::column(0) > 0 || !needs_it(Tile<W>::row(i))) continue;
    QueryTerms<W>& own = terms[Tile<W>::row(i)];
    own = own.renormalized(softmax.largest[i], softmax.totals[i]);
  }
}

template <class W>
__global__ void __launch_bounds__(kThreads)
    renormalize_kernel(const __grid_constant__ Scoring<W> problem, int64_t down,
                       QueryTerms<W>* terms) {
  for (int64_t task = blockIdx.x; task < problem.heads * down; task += gridDim.x) {
    const SequenceBlock block = problem.block(problem.queries, task % down, kTileSide);
    const int64_t head = task / down;
    renormalize(problem, block, head,
                terms + problem.place_of(block.sequence.sample, head, block.rows.begin));
  }
}

enum class GradientOf : uint8_t { q, k, v };

/// What the gradient kernels read besides the inputs of the forward pass.
template <class W>
struct Saved {
  ConstHeads grad_dst;
  const QueryTerms<W>* terms;

  /// P, after dropout, for the gradient of v. Otherwise it is the gradient of q k^T, and dS is
  /// written to `of_mask` on the way.
  __device__ Tile<W> weights(const ScoreTile<W>& pair, GradientOf which,
                             const Matrix& of_mask) const {
    const Scoring<W>& problem = pair.problem;
    Tile<W> tile = pair.product(problem.q, problem.k, problem.width);
    const bool of_v = which == GradientOf::v;
    const Tile<W> slopes = pair.product(grad_dst, problem.v, of_v ? 0 : problem.value_width);
    const int64_t first = problem.place_of(pair.sequence.sample, pair.head, pair.query);
    tile.for_each([&](int i, int j, W& value) {
      const int row = tile.row(i);
      const int column = tile.column(j);
      if (!pair.sees(row, column) || !terms[first + row].has_keys()) {
        value = 0;
        return;
      }
      const QueryTerms<W> own = terms[first + row];
      const auto score = pair.score(value, row, column);
      const W kept = pair.kept(row, column);
      value = std::exp(score.value - own.base) * own.share *
              (of_v ? kept : kept * slopes.sums[i][j] - own.expected);
      if (of_v) return;
      of_mask.set(pair.query + row, pair.key + column, value);
      value *= score.slope * problem.factor;
    });
    return tile;
  }
};

/// `of_mask` is absent unless it gives the gradient of q.
template <class W>
__global__ void __launch_bounds__(kThreads)
    attention_gradient_kernel(const __grid_constant__ Scoring<W> problem,
                              const __grid_constant__ Saved<W> saved,
                              const __grid_constant__ ResultTiles result, GradientOf which,
                              const __grid_constant__ Heads of_mask) {
  const bool of_q = which == GradientOf::q;
  for (int64_t task = blockIdx.x; task < result.count; task += gridDim.x) {
    const ResultTiles::Place at = result.at(problem, task);
    const int64_t sample = at.sequence.sample;
    // The other side of the scores: keys for a tile of queries, and the reverse.
    const RowRange others = of_q ? at.sequence.keys_of(at.rows) : at.sequence.queries_of(at.rows);
    Tile<W> sums;
    const int64_t members = others.empty() ? 0 : of_q ? 1 : problem.group;
    for (int64_t member = 0; member < members; ++member) {
      const int64_t head = of_q ? at.head : at.head * problem.group + member;
      const ConstMatrix factors =
          of_q ? problem.k.of(sample, head / problem.group)
               : (which == GradientOf::k ? problem.q : saved.grad_dst).of(sample, head);
      for (int64_t other = others.begin; other < others.end; other += kTileSide) {
        const ScoreTile<W> pair{problem, at.sequence, head, of_q ? at.rows.begin : other,
                                of_q ? other : at.rows.begin};
        Tile<W> weights =
            saved.weights(pair, which, at.column == 0 ? of_mask.of(sample, head) : Matrix());
        add_weighted(sums, weights, !of_q, factors.from(other, at.column), others.end - other,
                     result.columns - at.column);
      }
    }
    result.store(at, sums);
  }
}

}  // namespace

void TiledAttention::run(const Call<Attention>& call) const {
  const CudaDevice& gpu = gpu_of(call.device);
  const Attending problem = frame_.start(call);
  const ResultTiles dst(problem, call.out.dst, /*has_queries=*/true);
  visit_wide(problem.dtype, [&]<class W>(W) {
    launch(gpu, attention_kernel<W>, grid_for(gpu, dst.count, 1), Scoring<W>(problem), dst,
           call.out.lse.as<W>());
  });
}

void TiledAttention::run(const Call<AttentionBackward>& call) const {
  const CudaDevice& gpu = gpu_of(call.device);
  const Attending problem = frame_.start(call);
  visit_wide(problem.dtype, [&]<class W>(W) {
    const Scoring<W> scoring(problem);
    QueryTerms<W>* const terms = frame_.terms<W>();
    const int64_t down =
        call.in.lse.layout.empty() ? 0 : problem.blocks(problem.queries, kTileSide);
    launch(gpu, renormalize_kernel<W>, grid_for(gpu, problem.heads * down, 1), scoring, down,
           terms);
    const auto differentiate = [&](const TensorND& gradient, GradientOf which) {
      const bool of_q = which == GradientOf::q;
      const Heads of_mask = of_q ? frame_.of_mask() : Heads();
      if (gradient.layout.empty() && !of_mask.first.array) return;
      const ResultTiles result(problem, gradient, of_q);
      launch(gpu, attention_gradient_kernel<W>, grid_for(gpu, result.count, 1), scoring,
             {call.in.grad_dst, terms}, result, which, of_mask);
    };
    differentiate(call.out.grad_q, GradientOf::q);
    differentiate(call.out.grad_k, GradientOf::k);
    differentiate(call.out.grad_v, GradientOf::v);
  });
  frame_.finish(gpu, problem);
}

}  // namespace tenon::detail::cuda
