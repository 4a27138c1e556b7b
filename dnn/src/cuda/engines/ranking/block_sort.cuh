#pragma once

#include "common/math/ordering.h"
#include "cuda/device/primitives.cuh"

// Sorts up to 8192 items within one block, in shared memory. An item is a key and the position that
// it came from. Positions break ties, so the result is that of a stable sort.
//
// It is a bitonic sorting network, whose comparisons are fixed in advance, so threads never diverge
// on the data. Phase p merges sorted runs of 2^(p-1) items into runs of 2^p, in p stages. Each
// stage compares and swaps the pairs of items whose indices differ in one bit, from bit p - 1 down
// to bit 0. Done plainly, every stage costs a barrier and a trip through shared memory. Here a
// thread loads the 16 items whose indices differ only in four adjacent bits. The four stages for
// those bits pair these items only with each other, so they all run in registers, for one trip.

namespace tenon::detail::cuda {

inline constexpr int kMostSortingThreads = 512;

/// A block's array of items in dynamic shared memory, 16 for each thread.
template <class Key>
class BlockSort {
 public:
  using Item = Keyed<Key>;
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
  __device__ Item& operator[](int i) const { return items_[i + i / kEach]; }
  __device__ int& counter() const { return *reinterpret_cast<int*>(&(*this)[size()]); }

  /// Sorts each aligned run of 2^bits items, which is 16 or more. It starts and ends with a
  /// barrier.
  __device__ void sort(int bits) const {
    const auto descends = [&](int phase) {
      return phase < bits && (thread_in_block() >> (phase - 4) & 1) != 0;
    };
    in_registers(0, [&](Item(&own)[kEach]) {
#pragma unroll
      for (int phase = 1; phase <= 4; ++phase) {
#pragma unroll
        for (int bit = phase - 1; bit >= 0; --bit) {
          stage(own, bit, [&](int i) { return phase < 4 ? (i >> phase & 1) != 0 : descends(4); });
        }
      }
    });
    for (int phase = 5; phase <= bits; ++phase) {
      const bool down = descends(phase);
      for (int top = phase, low = 0; top > 0; top = low) {
        low = std::max(top - 4, 0);
        in_registers(low, [&](Item(&own)[kEach]) {
#pragma unroll
          for (int bit = 3; bit >= 0; --bit) {
            if (low + bit < top) stage(own, bit, [&](int) { return down; });
          }
        });
      }
    }
    __syncthreads();
  }

 private:
  /// Calls `f` on this thread's items, whose indices differ in bits low..low+3.
  template <class F>
  __device__ void in_registers(int low, const F& f) const {
    const auto thread = static_cast<unsigned>(thread_in_block());
    const unsigned first = thread >> low << (low + 4) | (thread & ((1U << low) - 1));
    const auto slot = [&](unsigned i) {
      return items_ + (first + (i << low)) + (first + (i << low)) / kEach;
    };
    Item own[kEach];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) own[i] = *slot(i);
    f(own);
#pragma unroll
    for (int i = 0; i < kEach; ++i) *slot(i) = own[i];
  }

  /// Orders each pair of this thread's items whose indices in `own` differ in `bit`.
  template <class Descends>
  static __device__ void stage(Item (&own)[kEach], int bit, const Descends& descends) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if ((i >> bit & 1) != 0) continue;
      const Item a = own[i];
      const Item b = own[i | 1 << bit];
      const bool swaps = (b < a) != descends(i);
      own[i] = {swaps ? b.position : a.position, swaps ? b.key : a.key};
      own[i | 1 << bit] = {swaps ? a.position : b.position, swaps ? a.key : b.key};
    }
  }

  Item* items_ = dynamic_shared<Item>();
};

}  // namespace tenon::detail::cuda
