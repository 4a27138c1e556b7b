#pragma once

#include "common/plans/scattering.h"
#include "cuda/engines/ranking/radix_sort.h"
#include "cuda/engines/segments/partials.h"

// The engines behind scatters. Each reports the first bad index, and then writes nothing.

namespace tenon::detail::cuda {

/// Sorts the updates by the slice that they go to, and then folds each slice's run of them in
/// order. The work does not depend on how the index is spread, nor the result on timing.
class SortedScatter {
 public:
  static const char* declines(const Scattering& problem) {
    return RadixSort::declines(problem.is_idle() ? 0 : problem.count());
  }

  SortedScatter(const Scattering& problem, const Device& device, Arena& arena);
  void run(const ScatterTensors& tensors);

  /// Slices start at multiples of `step` from `origin`, and the multiple is their key.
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
