#pragma once

#include "common/plans/ranking.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/ranking/radix_sort.h"

// The common ground of the operators that rank elements: Sort, TopK, Argmax, Argmin and Unique. An
// Ordering maps each element to a signed integer key, such that the element that should come first
// has the least key. It takes care of the dtype, the direction, NaNs and signed zeros. Kernels
// therefore only compare integers, and are compiled for each element size instead of each dtype.
//
// Keys are sorted in one of two ways. block_sort.cuh sorts as many as fit in a block's shared
// memory, with no traffic to device memory in between. radix_sort.h sorts any number below 2^31
// across the whole device, in several passes over memory.

namespace tenon::detail::cuda {

/// An Ordering whose `key` has no branch. Integers take the same steps as floats, with constants
/// that make those do nothing.
template <class Key>
class FlatOrdering : public Ordering<Key> {
 public:
  FlatOrdering(DType dtype, KeyOrder direction) : Ordering<Key>(dtype, direction) {
    if (this->ceiling == 0) return;
    mask_ = this->magnitude;
    negated_below_ = 0;
    top_ = this->ceiling;
    of_top_ = this->beyond;
  }

  __device__ Key key(Key element) const {
    using Unsigned = std::make_unsigned_t<Key>;
    const Key size = element & mask_;
    const auto negated = static_cast<Key>(Unsigned{0} - static_cast<Unsigned>(size));
    const Key with_sign = element < negated_below_ ? negated : size;
    return (size >= top_ ? of_top_ : with_sign) ^ this->flip;
  }

 private:
  Key mask_ = -1, negated_below_ = std::numeric_limits<Key>::min();
  Key top_ = std::numeric_limits<Key>::max(), of_top_ = top_;
};

/// A contiguous tensor as lines of keys, where a line is the elements along the ranked axis. T is
/// the signed integer of the element's size.
template <class T>
struct Keys {
  using Key = KeyFor<T>;

  const T* src;
  Lines lines;
  Divider<uint64_t> inner;
  FlatOrdering<Key> ordering;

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

  /// The element at a position of a line, given its key. Most keys can be turned back into their
  /// element, which saves a scattered load. Those that several elements share, such as the key of
  /// the zeros or the NaNs, cannot.
  __device__ T element(int64_t of_line, int64_t position, Key key) const {
    if (ordering.is_unambiguous(key)) return static_cast<T>(ordering.element(key));
    return read(of_line, position);
  }
  [[gnu::noinline]] __device__ T read(int64_t of_line, int64_t position) const {
    return line(of_line)[position * lines.inner];
  }

  // A radix sort takes keys as unsigned integers of the element's size.
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr uint64_t kBias = uint64_t{1} << (kBits - 1);
  static __device__ uint64_t to_radix(Key key) { return static_cast<uint64_t>(key) + kBias; }
  static __device__ Key from_radix(uint64_t key) { return static_cast<Key>(key - kBias); }
};

/// This and its caller are static, since GCC 12 cannot link the emulator's copies of a kernel that
/// two sources share.
template <class T>
static __global__ void __launch_bounds__(kThreads)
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

/// Enqueues sorting all the elements together by key, regardless of lines. The position that goes
/// with each key is its element's offset in the whole tensor.
template <class T>
static void sort_all(const CudaDevice& gpu, const Keys<T>& keys, RadixSort& sort) {
  const int64_t count = keys.lines.count() * keys.lines.length;
  launch(gpu, radix_keys_kernel<T>, grid_for(gpu, count, kInFlight * kThreads), keys, sort.pairs(),
         count);
  sort.run(Keys<T>::kBits);
}

}  // namespace tenon::detail::cuda
