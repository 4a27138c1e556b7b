#pragma once

#include "common/dispatch/arena.h"
#include "cuda/device/primitives.cuh"

// The engine that lists the non-zero elements of a tensor in order, for NonZero, CondTake,
// DenseToCsr and Unique. An element's place in the result is the number of non-zero elements before
// it, so all that precedes it must be counted before it can be written. That takes two launches.
//
// The input is cut into tiles of 16384 elements, which is a 64-bit word of mask for each thread of
// a block. Each block owns one segment, which here means a run of consecutive tiles. The first
// launch reads the input once, and stores a bit for each element and a count for each segment. The
// second works from those bits, which are an eighth of the input's size or less. There are at most
// 2048 segments, so each block simply adds up the counts before its own: no launch is needed for a
// prefix sum, and no block waits for another. Between the two launches, the host may read the total
// in order to size the outputs.

namespace tenon::detail::cuda {

/// The mask and the counts of one input. `mark` enqueues the first launch. The second is the
/// operator's own kernel, which takes this object as an argument.
class Compaction {
 public:
  static constexpr int kTile = 64 * kThreads;  ///< Elements: a mask word for each thread.

  Compaction(int64_t size, const CudaDevice& gpu, Arena& arena);

  /// Enqueues the first launch, on contiguous `src`.
  void mark(const CudaDevice& gpu, const ConstTensorND& src);
  /// Waits for it, and returns how many elements are non-zero.
  int64_t wait_for_total(const CudaDevice& gpu) const;

  /// The grid of a kernel for the second launch.
  Grid grid() const { return {segments_}; }

  // Every thread of a kernel calls one of the next three, which cover this block's segment. They
  // return the number of non-zero elements in all segments.

  /// Calls `emit(result, position)` for each of the first `capacity` non-zero elements, where
  /// `result` is its number among them, and `position` is where it lies in the input.
  template <class Emit>
  __device__ int64_t expand(int64_t capacity, const Emit& emit) const {
    return list(capacity, [&](int64_t result, int64_t origin, const Listed& listed, int count) {
      for (int i = thread_in_block(); i < count; i += kThreads)
        emit(result + i, origin + listed[i]);
    });
  }

  /// The same with `emit(result, position, src[position])`.
  template <class T, class Emit>
  __device__ int64_t take(const T* src, int64_t capacity, const Emit& emit) const {
    constexpr int kLoads = 2 * kInFlight;
    return list(capacity, [&](int64_t result, int64_t origin, const Listed& listed, int count) {
      for (int first = thread_in_block(); first < count; first += kLoads * kThreads) {
        T values[kLoads];
#pragma unroll
        for (int k = 0; k < kLoads; ++k) {
          const int i = first + k * kThreads;
          if (i < count) values[k] = __ldcs(src + (origin + listed[i]));
        }
#pragma unroll
        for (int k = 0; k < kLoads; ++k) {
          const int i = first + k * kThreads;
          if (i < count) emit(result + i, origin + listed[i], values[k]);
        }
      }
    });
  }

  /// The mask of one tile, in shared memory, for elements begin..end-1. Its bit 0 stands for
  /// position `origin`, and `first_result` non-zero elements lie before the tile.
  struct Tile {
    int64_t begin, end, origin, first_result;
    const uint64_t* words;
    const int* before_word;

    __device__ bool is_set(int64_t position) const {
      const auto i = static_cast<unsigned>(position - origin);
      return (words[i / 64] >> i % 64 & 1) != 0;
    }
    /// How many non-zero elements of the whole input lie before one of these.
    __device__ int64_t count_before(int64_t position) const {
      const auto i = static_cast<unsigned>(position - origin);
      return first_result + before_word[i / 64] +
             __popcll(words[i / 64] & ((uint64_t{1} << i % 64) - 1));
    }
  };

  /// Calls `f(tile)` on all threads together.
  template <class F>
  __device__ int64_t for_each_tile(const F& f) const {
    auto& words = shared<uint64_t[kThreads], struct MaskWords>();
    auto& before_word = shared<int[kThreads], struct BeforeWord>();
    const int thread = thread_in_block();
    Scan<int64_t> results = scan_segments();
    for (int64_t tile = first_tile(); tile < end_tile(); ++tile) {
      const uint64_t word = words_[tile * kThreads + thread];
      const Scan<int> scan = block_scan(__popcll(word));  // Also frees the arrays for reuse.
      words[thread] = word;
      before_word[thread] = scan.before;
      __syncthreads();
      const int64_t origin = tile * kTile - lead_;
      f(Tile{std::max<int64_t>(origin, 0), std::min(origin + kTile, size_), origin, results.before,
             words, before_word});
      results.before += scan.total;
    }
    return results.total;
  }

  /// The body of the first launch.
  template <class T>
  __device__ void mark_segment(const T* src, T bits) const;

 private:
  /// The positions of a tile's set bits, in shared memory. Each thread writes those of its word, so
  /// the lanes of a warp write up to 64 places apart, which would be all in one bank. A spare word
  /// after every 64 places moves each lane on to the next bank.
  struct Listed {
    uint16_t places[kTile + kTile / 32];

    __device__ uint16_t& operator[](unsigned i) { return places[i + i / 64 * 2]; }
    __device__ uint16_t operator[](unsigned i) const { return places[i + i / 64 * 2]; }
  };

  /// The non-zero elements before this block's segment, and in all.
  __device__ Scan<int64_t> scan_segments() const {
    Scan<int64_t> own{0, 0};
    for (int64_t segment = thread_in_block(); segment < segments_; segment += kThreads) {
      own.total += counts_[segment];
      if (segment < blockIdx.x) own.before += counts_[segment];
    }
    return {block_sum(own.before), block_sum(own.total)};
  }

  /// For each tile, lists the positions of its set bits in shared memory, relative to `origin`, and
  /// calls `f(first result, origin, listed, count)` on all threads together. Working from the list
  /// gives neighbouring threads neighbouring results, so a warp's stores lie together however
  /// sparse the mask is.
  template <class F>
  __device__ int64_t list(int64_t capacity, const F& f) const {
    auto& listed = shared<Listed, F>();
    const int thread = thread_in_block();
    uint64_t next = words_[first_tile() * kThreads + thread];
    const Scan<int64_t> results = scan_segments();
    const int64_t end = std::min(results.before + counts_[blockIdx.x], capacity);

    for (int64_t tile = first_tile(), result = results.before; result < end; ++tile) {
      uint64_t word = next;
      if (tile + 1 < end_tile()) next = words_[(tile + 1) * kThreads + thread];
      const Scan<int> scan = block_scan(__popcll(word));  // Also frees `listed` for reuse.
      for (int i = scan.before; word != 0; word &= word - 1) {
        listed[i++] = static_cast<uint16_t>(64 * thread + __ffsll(static_cast<int64_t>(word)) - 1);
      }
      __syncthreads();
      const int count = static_cast<int>(std::min<int64_t>(scan.total, end - result));
      f(result, tile * kTile - lead_, listed, count);
      result += count;
    }
    return results.total;
  }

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
