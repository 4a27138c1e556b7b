#pragma once

#include "common/plans/reducing.h"
#include "x86/simd/math.h"
#include "x86/simd/runs.h"

// The inner loops of the reduction engine (see reducer.h). They are reached through function
// pointers, so the code that cuts up the work is compiled once for all modes.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The inner loops of one mode of reduction, on elements of the type in which it computes.
template <class W>
struct FoldLoops {
  /// Folds each of `rows` rows of `count` elements, which are `pitch` apart, into its entry of
  /// `results`. That holds an earlier result or `of_nothing`.
  void (*rows)(const W* src, int64_t pitch, int64_t rows, int64_t count, W* results);
  /// The same for each of the `count` columns.
  void (*columns)(const W* src, int64_t pitch, int64_t rows, int64_t count, W* results);
  /// The result for no terms, such as 0 for a sum.
  W of_nothing;

  W row(const W* src, int64_t count) const {
    W result = of_nothing;
    rows(src, count, 1, count, &result);
    return result;
  }

  static FoldLoops of(Reduce::Mode mode) {
    FoldLoops loops{};
    visit_fold<W>(mode, [&](auto constant) {
      constexpr Reduce::Mode kMode = decltype(constant)::value;
      loops = {fold_rows<kMode>, fold_columns<kMode>, scalar::Fold<kMode, W>::of_nothing().value};
    });
    return loops;
  }

 private:
  /// A fold that carries on from an earlier result.
  template <Reduce::Mode kMode>
  HWY_INLINE static Fold<kMode, Lanes<W>> resume(Lanes<W> earlier) {
    using Vector = Fold<kMode, Lanes<W>>;
    return kMode == Reduce::Mode::log_sum_exp ? Vector::of(earlier) : Vector{earlier};
  }

  template <Reduce::Mode kMode>
  HWY_FLATTEN static void fold_rows(const W* src, int64_t pitch, int64_t rows, int64_t count,
                                    W* results) {
    using Vector = Fold<kMode, Lanes<W>>;
    // There are kStreams accumulators. In a long row each reads a distant stretch, which helps the
    // prefetcher. Short rows follow one another in memory, and are best read straight through.
    const int64_t rounds = count / (kStreams * kLanes<W>);
    const bool is_long = count >= 8192;
    const int64_t apart = (is_long ? rounds : 1) * kLanes<W>;
    const int64_t step = (is_long ? 1 : kStreams) * kLanes<W>;
    // The lanes past the end of a row are filled with a value that does not change the result.
    const Lanes<W> padding = Vector::of_nothing().value;
    for (int64_t row = 0; row < rows; ++row) {
      const W* const terms = src + row * pitch;
      std::array<Vector, kStreams> folds;
      folds.fill(Vector::of_nothing());
      for (Whole at{0}; at.i < rounds * step; at.i += step) {
#pragma GCC unroll 4
        for (int64_t s = 0; s < kStreams; ++s)
          folds[s].merge(Vector::of(load(terms + s * apart, at)));
      }
      const W* const rest = terms + rounds * kStreams * kLanes<W>;
      for_lanes<W>(terms + count - rest, [&](auto at) {
        prefetch_ahead(rest + at.i, 1);
        folds[0].merge(Vector::of(within(at, load(rest, at), padding)));
      });
#pragma GCC unroll 4
      for (int64_t s = 1; s < kStreams; ++s) folds[0].merge(folds[s]);
      Vector total = across_lanes(folds[0]);
      total.merge(resume<kMode>(results[row]));
      results[row] = hn::GetLane(total.result().v);
    }
  }

  /// The fold of all lanes, in the first.
  template <class Vector>
  HWY_INLINE static Vector across_lanes(Vector total) {
    const hn::RebindToSigned<Tag<W>> numbers;
#pragma GCC unroll 4
    for (int apart = kLanes<W> / 2; apart > 0; apart /= 2) {
      const auto partners =
          hn::IndicesFromVec(Tag<W>(), hn::Xor(hn::Iota(numbers, 0), hn::Set(numbers, apart)));
      Vector other{hn::TableLookupLanes(total.value.v, partners)};
      if constexpr (requires { total.scale; })
        other.scale = hn::TableLookupLanes(total.scale.v, partners);
      total.merge(other);
    }
    return total;
  }

  template <Reduce::Mode kMode>
  HWY_FLATTEN static void fold_columns(const W* src, int64_t pitch, int64_t rows, int64_t count,
                                       W* results) {
    using Vector = Fold<kMode, Lanes<W>>;
    for_lanes<W>(count, [=](auto at) {
      Vector fold = resume<kMode>(load(results, at));
      for (int64_t r = 0; r < rows; ++r) {
        // Rows within one page look like no sequence to the hardware's prefetcher.
        prefetch(src + r * pitch + at.i, rows * pitch * int64_t{sizeof(W)});
        fold.merge(Vector::of(load(src + r * pitch, at)));
      }
      store(results, at, fold.result());
    });
  }
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
