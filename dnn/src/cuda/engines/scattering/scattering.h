#pragma once

#include "common/plans/scattering.h"
#include "cuda/engines/ranking/radix_sort.h"
#include "cuda/engines/segments/partials.h"

// The engines of the scatters. A scatter combines each of its updates into the slice of a table
// that the index names (see Lookup). The difficulty is that many updates may name the same slice.
//
// SortedScatter removes the collisions. It gives each update a key that identifies its slice, and
// sorts the keys with a stable radix sort. The updates of one slice are then a run of neighbours,
// in their original order. A thread folds a few columns of one run and writes them once, or for a
// plain assignment copies them from the run's last update. Long runs are shared out as in
// segments.cuh, so a popular slice does not hold up the rest. No result depends on timing.
//
// AtomicScatter saves the sort by adding straight into the table with atomics. Neighbouring threads
// take neighbouring elements of the updates. Floats may then round differently from run to run, so
// the handle must allow that.
//
// Both check the whole index before they write. If it is bad, they report the first bad position,
// and leave the table as it was.

namespace tenon::detail::cuda {

/// Sorts the updates by the slice that they go to, and then folds the run of each slice.
class SortedScatter {
 public:
  static const char* declines(const Scattering& problem) {
    if (problem.reduction == Reduction::mean) return kTakesNoMean;
    return RadixSort::declines(problem.is_idle() ? 0 : problem.count());
  }

  SortedScatter(const Scattering& problem, const Device& device, Arena& arena);
  void run(const ScatterTensors& tensors);

  /// Maps slices to small keys, since a radix sort takes fewer passes for fewer bits. Every slice
  /// starts at a multiple of `step` elements, and its key is that multiple minus `origin`. The
  /// origin is the lowest multiple, which is below 0 only if the table has negative strides.
  struct Keying {
    int64_t origin = 0, step = 0;
    int64_t dropped = 0;  ///< The key of the updates that go nowhere, above all others.

    explicit Keying(const Scattering& problem);
  };

 private:
  const Scattering& problem_;
  const CudaDevice& gpu_;
  Keying keying_;
  RadixSort sort_;
  Partials partials_;
  Failures* failures_;
};

/// Adds with atomics, in whatever order threads arrive.
class AtomicScatter {
 public:
  static const char* declines(const Scattering& problem, const Device& device);

  AtomicScatter(const Scattering& problem, const Device& device, Arena& arena)
      : problem_(problem), gpu_(gpu_of(device)), failures_(arena.take<Failures>(1)) {}
  void run(const ScatterTensors& tensors) const;

 private:
  const Scattering& problem_;
  const CudaDevice& gpu_;
  Failures* failures_;
};

}  // namespace tenon::detail::cuda
