#pragma once

#include "common/arena.h"
#include "cuda/primitives.cuh"

namespace tenon::detail::cuda {

/// The engine behind selection: mask and count, then expand. It takes two launches.
///
/// A block owns one segment of the input, a run of tiles. The first launch reads the input once,
/// into one bit an element and a count a segment. There are few segments, so in the second launch
/// each block adds up the counts before its own: there is no scan launch, and no block waits.
class Compaction {
 public:
  static constexpr int kTile = 64 * kThreads;  ///< Elements: a mask word for each thread.

  Compaction(int64_t size, const CudaDevice& gpu, Arena& arena);

  /// Enqueues the first launch, on contiguous `src`.
  void mark(const CudaDevice& gpu, const ConstTensorND& src);
  /// Waits for it, and returns how many elements are non-zero.
  int64_t wait_for_total(const CudaDevice& gpu) const;

  /// The grid of a kernel that calls `expand`.
  Grid grid() const { return {segments_}; }

  /// Calls `emit(result, position)` for the non-zero elements of this block's segment that are
  /// among the first `capacity`, and returns the total of all segments. Every thread calls it.
  template <class Emit>
  __device__ int64_t expand(int64_t capacity, const Emit& emit) const {
    // Listing a tile's positions first gives neighbouring threads neighbouring results, so a
    // warp's stores lie together at any density.
    auto& listed = shared<uint16_t[kTile], struct Listed>();
    const int thread = thread_in_block();
    uint64_t next = words_[first_tile() * kThreads + thread];

    int64_t before = 0;
    int64_t all = 0;
    for (int64_t segment = thread; segment < segments_; segment += kThreads) {
      all += counts_[segment];
      if (segment < blockIdx.x) before += counts_[segment];
    }
    int64_t result = block_sum(before);
    const int64_t end = std::min(result + counts_[blockIdx.x], capacity);

    for (int64_t tile = first_tile(); result < end; ++tile) {
      uint64_t word = next;
      if (tile + 1 < end_tile()) next = words_[(tile + 1) * kThreads + thread];
      const Scan<int> scan = block_scan(__popcll(word));  // Also frees `listed` for reuse.
      for (int i = scan.before; word != 0; word &= word - 1) {
        listed[i++] = static_cast<uint16_t>(64 * thread + __ffsll(static_cast<int64_t>(word)) - 1);
      }
      __syncthreads();
      const int count = static_cast<int>(std::min<int64_t>(scan.total, end - result));
      for (int i = thread; i < count; i += kThreads) {
        emit(result + i, tile * kTile - lead_ + listed[i]);
      }
      result += count;
    }
    return block_sum(all);
  }

  /// The body of the first launch.
  template <class T>
  __device__ void mark_segment(const T* src, T bits) const;

 private:
  __device__ int64_t first_tile() const { return blockIdx.x * tiles_per_segment_; }
  __device__ int64_t end_tile() const {
    return std::min(first_tile() + tiles_per_segment_, tiles_);
  }

  int64_t size_, tiles_, tiles_per_segment_, segments_;
  uint64_t* words_;
  int64_t* counts_;
  /// The mask starts this many elements before the input, where a 16-byte load is aligned.
  int lead_ = 0;
};

}  // namespace tenon::detail::cuda
