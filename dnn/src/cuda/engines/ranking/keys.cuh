#pragma once

#include "common/plans/ranking.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/ranking/radix_sort.h"

namespace tenon::detail::cuda {

/// A contiguous tensor, read as signed integers T, as lines of the keys of an Ordering.
template <class T>
struct Keys {
  using Key = KeyFor<T>;

  const T* src;
  Lines lines;
  Divider<uint64_t> inner;
  Ordering<Key> ordering;

  Keys(const Ranking& problem, const void* data)
      : src(static_cast<const T*>(data)),
        lines(problem.lines),
        inner(lines.inner),
        ordering(problem.dtype, problem.direction) {}

  /// As Lines::start, with no division.
  __device__ int64_t start(int64_t i, int64_t extent) const {
    if (lines.inner == 1) return i * extent;
    auto outer = static_cast<uint64_t>(i);
    const auto across = static_cast<int64_t>(inner.split(outer));
    return static_cast<int64_t>(outer) * extent * lines.inner + across;
  }
  __device__ const T* line(int64_t i) const { return src + start(i, lines.length); }

  /// The element at a position of a line, whose key is known. Most follow from that alone.
  __device__ T element(int64_t of_line, int64_t position, Key key) const {
    if (ordering.is_unambiguous(key)) return static_cast<T>(ordering.element(key));
    return line(of_line)[position * lines.inner];
  }

  // A radix sort takes keys as unsigned integers of the element's size.
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr uint64_t kBias = uint64_t{1} << (kBits - 1);
  static __device__ uint64_t to_radix(Key key) { return static_cast<uint64_t>(key) + kBias; }
  static __device__ Key from_radix(uint64_t key) { return static_cast<Key>(key - kBias); }
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    radix_keys_kernel(const Keys<T> keys, KeyPairs pairs, int64_t count) {
  for (int64_t first = first_of_thread(); first < count; first += kInFlight * grid_threads()) {
    T loaded[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (first + k * kThreads < count) loaded[k] = __ldcs(keys.src + first + k * kThreads);
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t i = first + k * kThreads;
      if (i < count) pairs.start(i, Keys<T>::to_radix(keys.ordering.key(loaded[k])));
    }
  }
}

/// Enqueues sorting all the elements together, by key. Their positions are flat.
template <class T>
void sort_all(const CudaDevice& gpu, const Keys<T>& keys, RadixSort& sort) {
  const int64_t count = keys.lines.count() * keys.lines.length;
  launch(gpu, radix_keys_kernel<T>, grid_for(gpu, count, kInFlight * kThreads), keys, sort.pairs(),
         count);
  sort.run(Keys<T>::kBits);
}

}  // namespace tenon::detail::cuda
