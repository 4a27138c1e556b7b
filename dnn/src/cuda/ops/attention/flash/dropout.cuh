#pragma once

#include "cuda/ops/attention/flash/walk.cuh"

// Dropout for a warp's tile. One block of Philox has the draws of eight neighbouring queries for
// one key, and those lie in several lanes. So each lane draws for a run of queries and one key, and
// the lanes then exchange the outcomes as bits. No block is drawn twice.

namespace tenon::detail::cuda::flash {

/// Bit n tells whether the weight of `key` for `query + n` is kept, for each n below `count`.
__device__ inline uint32_t kept_run(const Attending& problem, int sample, int head, int query,
                                    int count, int key) {
  const Philox philox = problem.dropout.source.open();
  const int skipped = query % 8;
  uint64_t block = problem.draws_of(sample, head, query, key);
  uint64_t bits = 0;
#pragma unroll 1
  for (int done = 0; done < skipped + count; done += 8, ++block) {
    uint32_t eight = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (philox.short_draw(block, i) >= problem.dropout.threshold) eight |= 1U << i;
    }
    bits |= uint64_t{eight} << done;
  }
  return static_cast<uint32_t>((bits >> skipped) & ((uint64_t{1} << count) - 1));
}

/// Which of a thread's elements of a tile are kept.
template <class AnyWalk>
class KeptWeights {
 public:
  using Tile = typename AnyWalk::Tile;

  /// The whole warp calls it.
  __device__ KeptWeights(const AnyWalk& walk, const Step& step) {
    static_assert(kStep == kWarp && Tile::kOwnRows * Tile::kOwnColumns <= 32);
    const int sample = walk.share.sample;
    const int own = walk.share.first + Tile::first_row();
    if constexpr (AnyWalk::kOfKeys) {
      // A strip has 16 keys, so two lanes share the queries of each.
      const int half = lane() / kStrip * kStrip;
      uint32_t run = kept_run(walk.problem, sample, step.head, step.first + half, kStrip,
                              own + lane() % kStrip)
                     << half;
      run |= __shfl_xor_sync(kAllLanes, run, kStrip);
      Tile::for_each_row([&](int i) {
        const uint32_t of_key = from_lane(run, Tile::row(i) - Tile::first_row());
        bits_ |= (of_key >> Tile::column(0) & 0x03030303) << bit_of(i, 0);
      });
    } else {
      const uint32_t run = kept_run(walk.problem, sample, step.head, own, AnyWalk::kStrips * kStrip,
                                    step.first + lane());
#pragma unroll
      for (int j = 0; j < Tile::kOwnColumns; ++j) {
        const uint32_t of_key = from_lane(run, Tile::column(j));
        bits_ |= (of_key >> SumFragment::row(0) & 0x01010101) << bit_of(0, j);
      }
    }
  }

  KeptWeights() = default;

  /// Zeroes the elements that are dropped, and multiplies the others by `factor`.
  __device__ void apply(Tile& tile, float factor = 1) const {
    tile.for_each([&](int i, int j, float& element) {
      element = (bits_ >> bit_of(i, j) & 1) != 0 ? element * factor : 0;
    });
  }

 private:
  /// A thread's queries lie 8 apart, singly or in pairs, and their bits stay so.
  __device__ static int bit_of(int i, int j) {
    return AnyWalk::kOfKeys ? j / 2 * 8 + j % 2 + 2 * i : 8 * i + j;
  }

  __device__ static uint32_t from_lane(uint32_t value, int source) {
    return __shfl_xor_sync(kAllLanes, value, lane() ^ source);
  }

  uint32_t bits_ = 0;
};

/// What stands in for KeptWeights without dropout.
struct AllWeights {
  template <class Tile>
  __device__ void apply(Tile& /*tile*/) const {}
};

}  // namespace tenon::detail::cuda::flash
