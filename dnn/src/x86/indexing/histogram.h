#pragma once

#include "common/arena.h"
#include "x86/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Counts how often each of 0..bins-1 occurs. Each thread counts into a table of its own, with
/// narrow counters so that the table stays in cache.
class Histogram {
 public:
  /// For up to `size` values.
  Histogram(int64_t size, int64_t bins, const Device& device, Arena& arena);

  /// Writes dst[0..bins-1]. Returns false, with dst undefined, if a value is outside the bins.
  template <class Index>
  bool count(const Device& device, const Index* values, int64_t size, int64_t* dst) const;

 private:
  int64_t bins_;
  int64_t pitch_;
  int64_t tables_;  // None when there are too few values to pay for merging tables.
  uint32_t* counters_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
