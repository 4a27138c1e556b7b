#pragma once

#include "common/dispatch/arena.h"
#include "common/plans/index_rule.h"
#include "x86/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Counts how often each of 0..bins-1 occurs, into a Total of int64_t; or sums its weights, into
/// float or double. Each share of the values goes into a table of its own. Counters there are
/// narrow, so that the table stays in cache; sums are wide, so that long ones do not drift.
template <class Total>
class Histogram {
 public:
  /// For up to `size` values.
  Histogram(int64_t size, int64_t bins, const Device& device, Arena& arena);

  /// Writes dst[0..bins-1] from values[begin:end]. A value outside the bins is left out with
  /// Bounds::skip; otherwise it returns false, with dst undefined.
  bool run(const Device& device, IndexArray values, int64_t begin, int64_t end, Bounds bounds,
           const Total* weights, Total* dst) const;

 private:
  using Counter = std::conditional_t<std::is_integral_v<Total>, uint32_t, double>;

  int64_t bins_;
  int64_t pitch_;
  int64_t tables_;
  Counter* counters_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
