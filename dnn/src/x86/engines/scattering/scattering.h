#pragma once

#include "common/dispatch/arena.h"
#include "common/math/ordering.h"
#include "common/plans/scattering.h"
#include "x86/engines/scattering/fold.h"

// The engine behind the scatters, CsrToDense and some weighted Bincounts. An index names a slice of
// a table for each update, and the update is folded into that slice: it replaces it, or is combined
// with it by a sum, a product, a maximum or a minimum. The difficulty is that several updates may
// name one slice. Atomics would be slow, and would make the order of a float sum vary from run to
// run. So both methods here give each element of the table to one thread, which applies its updates
// in order. Both give the same bits on any number of threads, and throw for the first bad index
// before they write to the table.
//
// Some problems fall into batches, which are stretches of the updates that cannot touch the same
// element (see Lookup). `scatter_by_batch` just gives each thread whole batches.
//
// BucketScatter is for the rest. It cuts the updates into chunks of a fixed size. In a first
// parallel step, each chunk's indices are resolved to offsets, and dealt into buckets by a hash of
// the address, with a bucket for each thread. In a second step, each bucket is applied, chunk after
// chunk. Only one word for each update is dealt, and the updates themselves stay where they are.
// Neighbouring addresses hash alike, so that threads seldom share a cache line.
//
// A slice that takes a large share of the updates, called a hot slice, would leave one thread with
// most of the work. A fixed sample of the index finds such slices. Their updates bypass the
// buckets: each chunk folds them into partial results of its own, and those are merged in order.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Why neither method can run a problem, or null. An offset must fit an entry of UpdateFold.
inline const char* cannot_scatter(const Scattering& problem) {
  if (problem.reduction == Reduction::mean) return kTakesNoMean;
  const int64_t bytes = (problem.highest - problem.lowest) * problem.element_size;
  return bytes >> (63 - UpdateFold::kPositionBits) > 0 ? "the table spans 2^47 bytes or more"
                                                       : nullptr;
}

/// Whether the updates of a slice must be combined in f32, away from the table, before they are
/// folded into it. A table of 16-bit floats would otherwise be rounded after every update.
inline bool accumulates_apart(const Scattering& problem) {
  return problem.partial_dtype() != problem.table_dtype;
}

/// Whether there are enough batches for the threads, or else one thread is the quicker. It is
/// several times as fast, for each update, on single elements of a table that fits its cache.
bool suits_batches(const Scattering& problem);

/// Gives each thread whole batches, whose updates it applies in order. It needs no workspace.
void scatter_by_batch(const Device& device, const Scattering& problem,
                      const ScatterTensors& tensors);

/// For updates that may meet anywhere in the table.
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
  // The bytes of one slice, as an update and as a partial result.
  int64_t update_bytes_, partial_bytes_;
  int64_t chunk_, chunks_, buckets_, hot_slots_;
  // The entries of UpdateFold, chunk after chunk, and within a chunk in order of bucket.
  int64_t* entries_;
  // For each chunk and bucket, where its entries end among those of the chunk.
  uint16_t* ends_;
  // For each chunk, a bit for each hot slice that it has updates for.
  uint32_t* touched_;
  // For each chunk, a partial result for each hot slice. One more such set holds the totals.
  uint8_t* partials_;
  // Only if `accumulates_apart`: each bucket's updates sorted by offset, so that those of one slice
  // are together, and where each bucket starts.
  int64_t* group_starts_ = nullptr;
  Keyed<int64_t>* groups_ = nullptr;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
