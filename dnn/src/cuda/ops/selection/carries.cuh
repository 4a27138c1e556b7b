#pragma once

#include "common/dispatch/arena.h"
#include "cuda/ops/selection/thread_scans.cuh"

// Lets a scan of a long line finish in one launch. The line is cut into tiles, a block for each,
// and a block needs its carry: the total of all the tiles before its own. Passing that from each
// tile to the next would be serial. Looking back over whichever totals happen to be ready, the
// usual cure, would combine floats in an order that depends on timing.
//
// Here the totals form a fixed tree of fan-out 32, with the tiles as its leaves. Each block
// publishes its tile's total in device memory, and the last tile under a node also publishes the
// node's. A tile's carry comes from the earlier siblings of the tile and of each of its
// ancestors. That is at most 31 values on each level, so one warp reads each level, spinning until
// they appear. A node's total depends only on the levels below it, so a chain of waits is no longer
// than the tree is high. The operations are the same on every run.
//
// CUDA does not promise to start blocks in order, and waiting for one that cannot start would
// deadlock. So a block gets its tile by drawing a ticket from an atomic counter. All earlier tiles
// then belong to blocks that have already started.

namespace tenon::detail::cuda {

/// The trees of totals, one for each line, and the ticket counter, in the workspace. A total is a
/// summary S (see scanning.h).
template <class S>
class Carries {
 public:
  Carries(int64_t lines, int64_t tiles, Arena& arena)
      : slots_in_line_(tiles > 1 ? tiles + tiles / (kWarp - 1) + 1 : 0),
        tiles_(tiles),
        words_in_all_(lines * slots_in_line_ * kWords + 1),
        words_(arena.take<unsigned long long>(words_in_all_)) {}

  /// Enqueues what must precede the launch.
  void reset(const CudaDevice& gpu) const {
    if (tiles_ > 1) gpu.clear(words_, words_in_all_ * sizeof(*words_));
  }

  // Every thread of the block calls each of these, once.

  /// The number of this block's tile, among those of all lines.
  __device__ int64_t take_ticket() const {
    if (tiles_ == 1) return blockIdx.x;
    auto& ticket = shared<int64_t, struct Ticket>();
    if (thread_in_block() == 0)
      ticket = static_cast<int64_t>(atomicAdd(words_ + words_in_all_ - 1, 1ULL));
    __syncthreads();
    return ticket;
  }

  /// Publishes the total of this block's tile, and returns that of the line's earlier tiles.
  __device__ S total_before(int64_t line, int64_t tile, S total) const {
    if (tiles_ == 1) return {};
    constexpr int kLevels = kThreads / kWarp;
    auto& of_levels = shared<S[kLevels], struct OfLevels>();
    const int warp = thread_in_block() / kWarp;
    if (thread_in_block() == 0) publish(slot(line, 0, tile), total);
    S siblings = earlier_siblings(line, warp, tile);
    if (lane() == 0) of_levels[warp] = siblings;
    for (int level = 0; warp == 0 && (tile >> 5 * level) % kWarp == kWarp - 1; ++level) {
      if (level > 0) siblings = earlier_siblings(line, level, tile);
      total = followed_by(siblings, total);
      if (lane() == 0) publish(slot(line, level + 1, tile >> 5 * (level + 1)), total);
    }
    __syncthreads();
    S before{};
    for (int level = 0; level < kLevels; ++level) before = followed_by(of_levels[level], before);
    return before;
  }

 private:
  // Each 64-bit word holds 32 bits of a total, and a flag that says they have been written. The
  // data and its flag arrive in one store, so no fence is needed to order them.
  static constexpr int kWords = sizeof(S) / 4;
  using Halves = std::array<uint32_t, kWords>;

  __device__ volatile unsigned long long* slot(int64_t line, int level, int64_t node) const {
    for (int below = 0; below < level; ++below) node += tiles_ >> 5 * below;
    return words_ + (line * slots_in_line_ + node) * kWords;
  }

  static __device__ void publish(volatile unsigned long long* words, S total) {
    const auto halves = same_bits<Halves>(total);
    for (int i = 0; i < kWords; ++i) words[i] = 1ULL << 32 | halves[i];
  }

  /// Waits for the earlier siblings of the tile's ancestor on `level`, and joins them. Level 0 is
  /// the tile itself. A whole warp calls it, and each lane reads one sibling.
  __device__ S earlier_siblings(int64_t line, int level, int64_t tile) const {
    const int64_t node = tile >> 5 * level;
    auto halves = same_bits<Halves>(S{});
    if (lane() < node % kWarp) {
      const volatile unsigned long long* const words =
          slot(line, level, node - node % kWarp + lane());
      for (int i = 0; i < kWords; ++i) {
        unsigned long long word = 0;
        while (word == 0) word = words[i];
        halves[i] = static_cast<uint32_t>(word);
      }
    }
    return total_of_warp(same_bits<S>(halves));
  }

  int64_t slots_in_line_, tiles_, words_in_all_;
  unsigned long long* words_;
};

}  // namespace tenon::detail::cuda
