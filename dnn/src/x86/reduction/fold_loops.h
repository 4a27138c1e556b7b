#pragma once

#include "common/reduction/reduce.h"
#include "x86/math.h"
#include "x86/runs.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The inner loops of one mode of reduction, on elements of the type in which it computes.
template <class W>
struct FoldLoops {
  /// The fold of a run.
  W (*row)(const W* src, int64_t count);
  /// Folds each column of a matrix into its entry of `results`, which holds an earlier result.
  void (*columns)(const W* src, int64_t pitch, int64_t rows, int64_t count, W* results);
  W of_nothing;

  static FoldLoops of(Reduce::Mode mode) {
    FoldLoops loops{};
    visit_fold<W>(mode, [&](auto constant) {
      constexpr Reduce::Mode kMode = decltype(constant)::value;
      loops = {fold_row<kMode>, fold_columns<kMode>, scalar::Fold<kMode, W>::of_nothing().value};
    });
    return loops;
  }

 private:
  template <Reduce::Mode kMode>
  HWY_FLATTEN static W fold_row(const W* src, int64_t count) {
    using Vector = Fold<kMode, Lanes<W>>;
    std::array<Vector, kStreams> folds;
    folds.fill(Vector::of_nothing());
    const int64_t share = count / (kStreams * kLanes<W>)*kLanes<W>;
    for (Whole at{0}; at.i < share; at.i += kLanes<W>) {
#pragma GCC unroll 4
      for (int64_t s = 0; s < kStreams; ++s) folds[s].merge(Vector::of(load(src + s * share, at)));
    }
    // What nothing folds to is also an element that changes nothing.
    const Lanes<W> padding = Vector::of_nothing().value;
    for_lanes<W>(count - kStreams * share, [&](auto at) {
      folds[0].merge(Vector::of(within(at, load(src + kStreams * share, at), padding)));
    });
#pragma GCC unroll 1
    for (int64_t s = 1; s < kStreams; ++s) folds[0].merge(folds[s]);

    std::array<W, 2 * kLanes<W>> lanes{};
    Vector total = folds[0];
#pragma GCC unroll 1
    for (int64_t apart = kLanes<W> / 2; apart > 0; apart /= 2) {
      const auto shifted = [&](Lanes<W> x) {
        store(lanes.data(), Whole{0}, x);
        return load(lanes.data(), Whole{apart});
      };
      Vector other{shifted(total.value)};
      if constexpr (kMode == Reduce::Mode::log_sum_exp) other.scale = shifted(total.scale);
      total.merge(other);
    }
    return hn::GetLane(total.result().v);
  }

  template <Reduce::Mode kMode>
  HWY_FLATTEN static void fold_columns(const W* src, int64_t pitch, int64_t rows, int64_t count,
                                       W* results) {
    using Vector = Fold<kMode, Lanes<W>>;
    for_lanes<W>(count, [=](auto at) {
      const Lanes<W> earlier = load(results, at);
      Vector fold = kMode == Reduce::Mode::log_sum_exp ? Vector::of(earlier) : Vector{earlier};
      for (int64_t r = 0; r < rows; ++r) fold.merge(Vector::of(load(src + r * pitch, at)));
      store(results, at, fold.result());
    });
  }
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
