#pragma once

#include "common/dispatch/arena.h"
#include "common/math/numbers.h"
#include "cuda/device/primitives.cuh"

namespace tenon::detail::cuda {

/// Tells each tile of a line the sum of the tiles before it, within one launch, and always by the
/// same additions.
///
/// The totals form a tree of fan-out 32. A tile publishes its own; the last tile under a node also
/// publishes the node's. The sum before a tile is that of its ancestors' earlier siblings, a warp
/// for each level. No total depends on a higher level, so no chain of waiting grows with the line.
///
/// Blocks take tiles by ticket, so one waits only for blocks that have already started.
template <class Sum>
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

  __device__ Sum sum_before(int64_t line, int64_t tile, Sum total) const {
    if (tiles_ == 1) return 0;
    constexpr int kLevels = kThreads / kWarp;
    auto& of_levels = shared<Sum[kLevels], struct OfLevels>();
    const int warp = thread_in_block() / kWarp;
    if (thread_in_block() == 0) publish(slot(line, 0, tile), total);
    Sum siblings = earlier_siblings(line, warp, tile);
    if (lane() == 0) of_levels[warp] = siblings;
    for (int level = 0; warp == 0 && (tile >> 5 * level) % kWarp == kWarp - 1; ++level) {
      if (level > 0) siblings = earlier_siblings(line, level, tile);
      total += siblings;
      if (lane() == 0) publish(slot(line, level + 1, tile >> 5 * (level + 1)), total);
    }
    __syncthreads();
    Sum before = 0;
    for (int level = 0; level < kLevels; ++level) before += of_levels[level];
    return before;
  }

 private:
  // Each word holds 32 bits of a total beside its own flag, so there is no order of stores to keep.
  static constexpr int kWords = sizeof(Sum) / 4;
  using Halves = std::array<uint32_t, kWords>;

  __device__ volatile unsigned long long* slot(int64_t line, int level, int64_t node) const {
    for (int below = 0; below < level; ++below) node += tiles_ >> 5 * below;
    return words_ + (line * slots_in_line_ + node) * kWords;
  }

  static __device__ void publish(volatile unsigned long long* words, Sum total) {
    const auto halves = same_bits<Halves>(total);
    for (int i = 0; i < kWords; ++i) words[i] = 1ULL << 32 | halves[i];
  }

  __device__ Sum earlier_siblings(int64_t line, int level, int64_t tile) const {
    const int64_t node = tile >> 5 * level;
    Halves halves{};
    if (lane() < node % kWarp) {
      const volatile unsigned long long* const words =
          slot(line, level, node - node % kWarp + lane());
      for (int i = 0; i < kWords; ++i) {
        unsigned long long word = 0;
        while (word == 0) word = words[i];
        halves[i] = static_cast<uint32_t>(word);
      }
    }
    return warp_sum(same_bits<Sum>(halves));
  }

  int64_t slots_in_line_, tiles_, words_in_all_;
  unsigned long long* words_;
};

}  // namespace tenon::detail::cuda
