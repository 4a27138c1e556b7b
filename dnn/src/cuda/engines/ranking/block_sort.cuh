#pragma once

#include "common/math/ordering.h"
#include "cuda/device/primitives.cuh"

// Sorts up to 8192 items within one block. An item is a key and the position that it came from.
// Positions break ties, so the result is that of a stable sort, whichever thread starts with which
// item.
//
// It is a merge sort. Each thread first sorts its 16 items in registers, by a fixed network of
// comparisons. Each round then merges pairs of sorted runs through shared memory. A thread is to
// produce 16 consecutive items of a merged run, so it finds by bisection how many of those before
// them come from each side. Its neighbour's answer tells it where its own end. It loads those from
// the left run forwards and those from the right one backwards, so they rise and then fall, and
// four stages of a bitonic network sort them. No load waits for a comparison, and every round costs
// the same, where a network for the whole array would take one more stage in each.

namespace tenon::detail::cuda {

inline constexpr int kMostSortingThreads = 512;

/// A key of up to 16 bits above its position, so that one instruction compares or moves both.
struct ShortKeyed {
  int32_t bits;

  ShortKeyed() = default;
  __device__ explicit ShortKeyed(int32_t both) : bits(both) {}
  __device__ explicit ShortKeyed(Keyed<int32_t> item)
      : bits(static_cast<int32_t>(static_cast<uint32_t>(item.key) << 16 | item.position)) {}
  __device__ operator Keyed<int32_t>() const {
    return {static_cast<uint32_t>(bits) & 0xffff, bits >> 16};
  }

  __device__ static ShortKeyed last() { return ShortKeyed(INT32_MAX); }
  __device__ bool operator<(const ShortKeyed& other) const { return bits < other.bits; }
};

/// A block's array of items in dynamic shared memory, 16 for each thread.
template <class Item>
class BlockSort {
 public:
  static constexpr int kEach = 16;

  /// A grid with the shared memory that the array needs. A gap follows every 16 items, so that
  /// threads whose items lie 16 apart use different banks. After the array comes `counter()`, an
  /// int for the caller's own use.
  static Grid grid(int64_t blocks, int threads) {
    return {blocks, threads, static_cast<int>((threads * (kEach + 1) + 1) * sizeof(Item))};
  }

  /// How many threads a block needs to hold `items`, or 0 if no block can.
  static int threads_for(int64_t items, const CudaDevice& gpu) {
    if (items > kMostSortingThreads * kEach) return 0;
    const int threads =
        power_of_two_for(std::max<int64_t>(ceil_div(items, kEach), kWarp), kMostSortingThreads);
    return grid(1, threads).shared_bytes <= gpu.limits().shared_bytes ? threads : 0;
  }

  __device__ int size() const { return block_threads() * kEach; }
  __device__ Item& operator[](unsigned i) const { return items_[i + i / kEach]; }
  __device__ int& counter() const { return *reinterpret_cast<int*>(&(*this)[size()]); }

  /// Sorts the items of each aligned group of `length` / 16 threads, a power of two, into that
  /// group's stretch of the array. It writes only after a barrier, and ends with one.
  __device__ void sort(Item (&own)[kEach], int length) const {
    sort_own(own);
#pragma unroll 1
    for (int run = kEach;; run *= 2) {
      __syncthreads();
      Item* const stretch = items_ + thread_in_block() * (kEach + 1);
#pragma unroll
      for (int i = 0; i < kEach; ++i) stretch[i] = own[i];
      __syncthreads();
      if (run == length) return;
      merge(own, run);
    }
  }

  /// `first ? a : b`, but member by member, which keeps the items in registers.
  static __device__ Item pick(bool first, const Item& a, const Item& b) {
    if constexpr (std::is_same_v<Item, ShortKeyed>) {
      return Item(first ? a.bits : b.bits);
    } else {
      return {first ? a.position : b.position, first ? a.key : b.key};
    }
  }

 private:
  /// Batcher's odd-even merge sort, which makes 63 comparisons.
  static __device__ void sort_own(Item (&own)[kEach]) {
#pragma unroll
    for (int phase = 0; phase < 4; ++phase) {
#pragma unroll
      for (int stage = 0; stage < 4; ++stage) {
        const int run = 1 << phase, apart = run >> stage;
#pragma unroll
        for (int i = 0; i < kEach; ++i) {
          // The first stage pairs the two runs. The later ones pair their inner items.
          const bool leads = apart > 0 && ((i & apart) != 0) == (stage > 0);
          if (!leads || i / (2 * run) != (i + apart) / (2 * run)) continue;
          order(own[i], own[i + apart]);
        }
      }
    }
  }

  /// Takes this thread's items of the merger of two neighbouring runs.
  __device__ void merge(Item (&own)[kEach], int run) const {
    const int first = thread_in_block() * kEach;
    const int start = first & -2 * run, middle = start + run, end = middle + run;
    // If the left run has given its items up to `left`, the right one has given those up to `both -
    // left`.
    const int both = first + middle;
    int left = std::max(start, first - run);
    for (int most = std::min(first, middle); left < most;) {
      const int probe = (left + most) >> 1;
      const bool goes_on = !((*this)[both - probe - 1] < (*this)[probe]);
      left = goes_on ? probe + 1 : left;
      most = goes_on ? most : probe;
    }
    gap(thread_in_block()) = left;
    __syncthreads();
    const int from_left = (first + kEach < end ? gap(thread_in_block() + 1) : middle) - left;
    const int last_of_right = both - left + kEach - 1;
#pragma unroll
    for (int i = 0; i < kEach; ++i) own[i] = (*this)[i < from_left ? left + i : last_of_right - i];
#pragma unroll
    for (int apart = kEach / 2; apart > 0; apart /= 2) {
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        if ((i & apart) == 0) order(own[i], own[i + apart]);
      }
    }
  }

  static __device__ void order(Item& low, Item& high) {
    const Item a = low, b = high;
    low = pick(b < a, b, a);
    high = pick(b < a, a, b);
  }

  /// The gap after a thread's 16 items.
  __device__ int& gap(int thread) const {
    return *reinterpret_cast<int*>(items_ + thread * (kEach + 1) + kEach);
  }

  Item* items_ = dynamic_shared<Item>();
};

}  // namespace tenon::detail::cuda
