#pragma once

#include "cuda/ops/attention/flash/walk.cuh"

// Turns a warp's tile of dot products into scores. In a walk over keys the tile is transposed: its
// rows are the keys. Every branch here is taken by a whole warp or by none of it.

namespace tenon::detail::cuda::flash {

template <class AnyWalk>
__device__ void subtract_alibi(const AnyWalk& walk, const Step& step,
                               typename AnyWalk::Tile& tile) {
  const float of_step = AnyWalk::kOfKeys ? walk.problem.slope_of(walk.share.sample, step.head) : 0;
  tile.for_each_row([&](int i) {
    const Line line = walk.line(i);
    const auto ahead = static_cast<float>(step.first + tile.column(0) - line.position);
    tile.for_each_in_row(i, [&](int j, float& score) {
      score -= alibi(AnyWalk::kOfKeys ? of_step : line.slope,
                     ahead + static_cast<float>(tile.column(j) - tile.column(0)));
    });
  });
}

/// Two neighbouring elements, widened, from one aligned load.
template <class M>
__device__ Pack<float, 2> load_pair(const M* first) {
  if constexpr (kIsHalf<M>) {
    const uint32_t word = *reinterpret_cast<const uint32_t*>(first);
    return {{widen(same_bits<M>(static_cast<uint16_t>(word))),
             widen(same_bits<M>(static_cast<uint16_t>(word >> 16)))}};
  } else {
    return load_pack<2>(first);
  }
}

template <class AnyWalk>
__device__ void add_mask(const AnyWalk& walk, const Step& step, typename AnyWalk::Tile& tile) {
  visit_mask<typename AnyWalk::Element>(walk.problem.mask.first.array.dtype, [&]<class M>(M) {
    const auto& rows = walk.template mask<M>(step).rows;
    tile.for_each([&](int i, int j, float& score) {
      if constexpr (AnyWalk::kOfKeys) {
        score += widen(rows[tile.column(j)][tile.row(i)]);
      } else if (j % 2 == 0) {
        const Pack<float, 2> pair = load_pair(&rows[tile.row(i)][tile.column(j)]);
        score += pair[0];
        tile.at(i, j + 1) += pair[1];
      }
    });
  });
}

/// Calls `f(i, j, element, is_seen)` for this thread's elements of a tile.
template <class AnyWalk, class F>
__device__ void for_each_with_sight(const AnyWalk& walk, const Step& step,
                                    typename AnyWalk::Tile& tile, const F& f) {
  tile.for_each_row([&](int i) {
    const Span seen = walk.line(i).seen;
    const int begin = seen.begin - step.first - tile.column(0);
    const int end = seen.end - step.first - tile.column(0);
    tile.for_each_in_row(i, [&](int j, float& element) {
      const int offset = tile.column(j) - tile.column(0);
      f(i, j, element, offset >= begin && offset < end);
    });
  });
}

/// A score that is not seen becomes -inf, except that a row of padding may hold anything. If there
/// is a cap, `note_slope(i, j, slope)` gets its derivatives.
template <class AnyWalk, class NoteSlope>
__device__ typename AnyWalk::Tile scores_of(const AnyWalk& walk, const Step& step,
                                            const NoteSlope& note_slope) {
  const Scoring<float>& problem = walk.problem;
  auto tile = walk.dot_products(walk.own_scored(), walk.scored(step), walk.plan.key_panels);
  if (problem.has_cap) {
    tile.for_each([&](int i, int j, float& product) {
      const Score<float> score = problem.capped(product);
      product = score.value;
      note_slope(i, j, score.slope);
    });
  } else {
    tile.for_each(
        [&](int /*i*/, int /*j*/, float& product) { product = problem.scaled(product).value; });
  }
  if (problem.alibi_slopes.array) subtract_alibi(walk, step, tile);
  if (problem.has_mask) add_mask(walk, step, tile);
  if (step.first < walk.share.by_each.begin || step.first + kStep > walk.share.by_each.end) {
    for_each_with_sight(walk, step, tile, [](int /*i*/, int /*j*/, float& score, bool is_seen) {
      if (!is_seen) score = neutral<float>(Reduction::max);
    });
  }
  return tile;
}

}  // namespace tenon::detail::cuda::flash
