#pragma once

#include "cuda/device/divider.cuh"
#include "cuda/device/faults.cuh"
#include "cuda/device/vectors.cuh"
#include "cuda/engines/segments/partials.h"

// The engine that folds groups of rows into one row each, with the same bits on every run. It is
// given a sequence of rows of a matrix, named by an index. A position in that sequence is a place,
// and a segment is a range of places that fold into one result: the entries of one CSR row, or the
// sorted updates that a scatter sends to one slice.
//
// A thread folds a few adjacent columns of one segment, and its neighbours take the next columns,
// so loads coalesce and no atomics are needed. That alone would leave a very long segment to a few
// threads while the GPU idles. So every aligned span of 32 places that lies within one segment is
// folded beforehand, all in parallel, into a row called a partial. Spans of 32^2, 32^3 and 32^4
// places follow, each from 32 partials of the size below, with a launch for each size. A thread
// then covers its segment with the largest spans that fit, which takes at most 31 pieces of each
// smaller size at either end. The grouping depends only on where the segment lies, never on timing.
//
// To use it, enqueue `fold_spans`, and then call `SegmentFold::fold` from a kernel of your own.

namespace tenon::detail::cuda {

/// Covers places begin..end-1 with the largest spans that fit, in order. It calls `f(level, first,
/// stop)` for each run of spans of 32^level places.
template <class F>
__device__ void for_each_piece_run(int64_t begin, int64_t end, const F& f) {
  constexpr int kBits = Partials::kBits;
  while (begin < end) {
    int level = 0;
    if (end - begin >= 1 << kBits) {
      const int aligned = __ffsll(begin | int64_t{1} << kBits * Partials::kLevels) - 1;
      level = std::min(aligned, 63 - __clzll(end - begin)) / kBits;
    }
    const int shift = kBits * level;
    const int64_t stop = std::min(end >> shift, (begin >> shift | ((1 << kBits) - 1)) + 1);
    f(level, begin >> shift, stop);
    begin = stop << shift;
  }
}

/// The rows to fold, and how. Each call works on the kWidth columns from `column` on.
template <class T, int kWidth>
struct SegmentFold {
  using Sum = Wide<T>;
  using Sums = Pack<Sum, kWidth>;

  const T* rows;
  int64_t width;
  IndexArray order;  ///< The row at each place of the sequence.
  Reduction reduction;
  Partials partials;
  // A factor for each place, for sums of floats. At most one is given.
  const T* factors = nullptr;
  const Sum* wide_factors = nullptr;
  /// A row may be cut into heads of equal width, and a place then has a factor for each.
  int64_t heads = 1;
  Divider<uint64_t> by_head_width{};

  __device__ Sums nothing() const {
    Sums sums;
#pragma unroll
    for (Sum& sum : sums.lanes) sum = neutral<Sum>(reduction);
    return sums;
  }

  /// Folds places begin..end-1 into `sums`.
  __device__ void fold(Sums& sums, int64_t begin, int64_t end, int64_t column) const {
    for_each_piece_run(begin, end, [&](int level, int64_t first, int64_t stop) {
      fold_level(sums, level, first, stop, column);
    });
  }

  /// Folds pieces begin..end-1 of one level. The pieces of level 0 are the rows at single places,
  /// and those of level n are the partials of spans of 32^n places.
  __device__ void fold_level(Sums& sums, int level, int64_t begin, int64_t end,
                             int64_t column) const {
    constexpr int kWideLoads = kWidth > 4 ? kInFlight / 2 : kInFlight;  // As many registers.
    const int loads = level == 0 ? kInFlight : kWideLoads;
    for (int64_t first = begin; first < end; first += loads) {
      const int count = static_cast<int>(std::min<int64_t>(loads, end - first));
      if (level == 0) {
        fold_rows(sums, first, count, column);
        continue;
      }
      Sums loaded[kWideLoads];
#pragma unroll
      for (int k = 0; k < kWideLoads; ++k) {
        if (k < count) loaded[k] = *partial(level, first + k, column);
      }
#pragma unroll
      for (int k = 0; k < kWideLoads; ++k) {
        if (k < count) fold_pack(sums, loaded[k], 1);
      }
    }
  }

  __device__ Sums* partial(int level, int64_t span, int64_t column) const {
    return reinterpret_cast<Sums*>(static_cast<Sum*>(partials.levels[level - 1]) + span * width +
                                   column);
  }

  template <class Element>
  __device__ void fold_pack(Sums& sums, const Pack<Element, kWidth>& pack, Sum factor) const {
    const Sums terms = widen_pack(pack);
    if constexpr (std::is_floating_point_v<Sum>) {
      if (reduction == Reduction::add) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) sums[i] += factor * terms[i];
        return;
      }
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] = combine(reduction, sums[i], terms[i]);
  }

 private:
  /// Pairs of 16-bit floats stay in one register until here, and a Format takes them apart.
  template <class Element>
  __device__ static Sums widen_pack(const Pack<Element, kWidth>& pack) {
    if constexpr (kIsHalf<Element> && kWidth > 1) {
      using F = Format<Element, kWidth>;
      return F::unpack(same_bits<typename F::Raw>(pack), DType{});
    } else {
      return convert<Sum>(pack);
    }
  }

  __device__ void fold_rows(Sums& sums, int64_t first, int count, int64_t column) const {
    const auto exists = [&](int k) { return k < count; };
    const auto at = load_indices<kInFlight>(
        order, [&](int k) { return first + k; }, exists);
    const Pack<Sum, kInFlight> factor = factors_of(first, count, column);
    Pack<T, kWidth> loaded[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (exists(k)) loaded[k] = load_pack<kWidth>(rows + at[k] * width + column);
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (exists(k)) fold_pack(sums, loaded[k], factor[k]);
    }
  }

  /// Those of `count` places. All are loaded before any is converted.
  __device__ Pack<Sum, kInFlight> factors_of(int64_t first, int count, int64_t column) const {
    const auto load = [&]<class Factor>(const Factor* all) {
      auto head = static_cast<uint64_t>(heads == 1 ? 0 : column);
      if (heads != 1) by_head_width.split(head);
      const Factor* const of_first = all + first * heads + head;
      Pack<Factor, kInFlight> loaded{};
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (k < count) loaded[k] = of_first[k * heads];
      }
      return convert<Sum>(loaded);
    };
    if constexpr (std::is_floating_point_v<Sum>) {
      if (factors != nullptr) return load(factors);
      if (wide_factors != nullptr) return load(wide_factors);
    }
    return splat<kInFlight>(Sum{1});
  }
};

/// Computes the partials of one level from the level below. A span that crosses the end of a
/// segment is skipped, since no thread will read it.
template <class T, int kWidth, class Sequence>
__global__ void __launch_bounds__(kThreads)
    partials_kernel(const __grid_constant__ SegmentFold<T, kWidth> fold, const Sequence segments,
                    int level, Divider<uint64_t> packs, int64_t tasks, const Failures* failures) {
  if (failures->any()) return;
  const int shift = Partials::kBits * level;
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    auto quotient = static_cast<uint64_t>(task);
    const auto column = static_cast<int64_t>(packs.split(quotient)) * kWidth;
    const auto span = static_cast<int64_t>(quotient);
    if (!segments.is_within_one(span << shift, ((span + 1) << shift) - 1)) continue;
    auto sums = fold.nothing();
    fold.fold_level(sums, level - 1, span << Partials::kBits, (span + 1) << Partials::kBits,
                    column);
    *fold.partial(level, span, column) = sums;
  }
}

/// Enqueues computing the partials that `fold.fold` reads, for a sequence of `count` places.
/// `segments.is_within_one(first, last)` must say whether those places lie in a single segment.
template <class T, int kWidth, class Sequence>
void fold_spans(const CudaDevice& gpu, const SegmentFold<T, kWidth>& fold, const Sequence& segments,
                int64_t count, const Failures* failures) {
  const int64_t packs = fold.width / kWidth;
  for (int level = 1; level <= Partials::kLevels; ++level) {
    const int64_t tasks = (count >> Partials::kBits * level) * packs;
    launch(gpu, partials_kernel<T, kWidth, Sequence>, grid_for(gpu, tasks), fold, segments, level,
           Divider<uint64_t>(packs), tasks, failures);
  }
}

/// Calls `f` with the columns that a thread takes, as a constant. That is 16 bytes of T if
/// `aligned` and T is f32 or a 16-bit float, and otherwise 1.
template <class T, class F>
void visit_width(bool aligned, const F& f) {
  if constexpr (std::is_same_v<Wide<T>, float>) {
    if (aligned) return f(std::integral_constant<int, 16 / sizeof(T)>{});
  }
  f(std::integral_constant<int, 1>{});
}

}  // namespace tenon::detail::cuda
