#pragma once

#include "common/dispatch/arena.h"
#include "common/plans/index_rule.h"
#include "x86/simd/simd.h"

// The engine behind Bincount, and behind CsrNnz when it counts by column. It counts how often each
// of the values 0..bins-1 occurs, or sums a weight for each occurrence.
//
// Threads that shared one table would need atomic additions, and would fight over the cache lines
// of the popular bins. So the values are cut into equal shares, each share is counted into a table
// of its own, and the tables are added up at the end. A table has to be cleared and added, so there
// are only as many as the values pay for, and a small count goes straight into dst. Values are
// checked with vectors, a few hundred at a time, which leaves the counting loop with no test in it.
//
// Counts use up to one table for each thread, with 32-bit counters so that more of it stays in the
// cache. Weights are summed in f64, so that long sums do not drift. Their rounding depends on the
// shares, so those are chosen without regard to the number of threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// `Total` is the type of dst: int64_t to count, or float or double to sum weights of that type.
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
