#pragma once

#include "common/dispatch/arena.h"
#include "common/math/ordering.h"
#include "common/plans/scattering.h"
#include "x86/engines/scattering/fold.h"

// The two engines behind scatters. Both throw for the first bad index before they write anything,
// and give the same bits at every thread count.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Why neither engine can run a problem, or null.
inline const char* cannot_scatter(const Scattering& problem) {
  const int64_t bytes = (problem.highest - problem.lowest) * problem.element_size;
  return bytes >> (63 - UpdateFold::kPositionBits) > 0 ? "the table spans 2^47 bytes or more"
                                                       : nullptr;
}

/// Whether a table's elements must be summed apart from it, so that they round only once.
inline bool accumulates_apart(const Scattering& problem) {
  return problem.partial_dtype() != problem.table_dtype;
}

/// Gives each thread whole batches, whose updates it applies in order. It needs no workspace.
void scatter_by_batch(const Device& device, const Scattering& problem,
                      const ScatterTensors& tensors);

/// For updates that may meet anywhere in the table.
///
/// Each chunk of the updates is dealt into buckets by a hash of the address, and then each bucket
/// is applied by one thread, in the updates' order. So no two threads meet, and the result does not
/// depend on the buckets.
///
/// A slice that takes a large share of the updates would leave one thread with all the work. A
/// sample of the index finds such hot slices. Each chunk folds their updates into partial results
/// of its own, and those are folded in order.
class BucketScatter {
 public:
  BucketScatter(const Scattering& problem, const Device& device, Arena& arena);
  void run(const ScatterTensors& tensors) const;

 private:
  class HotSlices;
  struct Columns;

  bool deal(const ScatterTensors& tensors, const HotSlices& hot, int64_t chunk) const;
  std::span<const int64_t> entries_of(int64_t chunk, int64_t bucket) const;
  uint8_t* partials_of(int64_t chunk) const;
  void group_by_slice() const;
  void apply(const ScatterTensors& tensors, int64_t bucket, const Columns& columns) const;
  void apply_groups(const ScatterTensors& tensors, int64_t bucket, const Columns& columns) const;
  void apply_hot(const ScatterTensors& tensors, const HotSlices& hot, const Columns& columns) const;

  const Scattering& problem_;
  const Device& device_;
  int64_t update_bytes_, partial_bytes_;  // Of a slice.
  int64_t chunk_, chunks_, buckets_, hot_slots_;
  int64_t* entries_;   // For each chunk, by bucket.
  uint16_t* ends_;     // Of each chunk's buckets.
  uint32_t* touched_;  // The hot slices that each chunk has updates for.
  uint8_t* partials_;  // A slice for each chunk and hot slot, and then for each total.
  // If the table accumulates apart: each bucket's updates, by offset.
  int64_t* group_starts_ = nullptr;
  Keyed<int64_t>* groups_ = nullptr;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
