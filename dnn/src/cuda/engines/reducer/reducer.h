#pragma once

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/plans/reducing.h"
#include "cuda/runtime/device.h"

// The reduction engine. It folds some axes of a dense tensor into a sum, a maximum or another mode
// of Reduce, and can add a tensor to the result.
//
// The input is read once, up to 16 bytes at a time, by a sweep (see sweep.cuh). Each output
// belongs to a team of threads, which accumulate in registers and merge only at the end. Threads
// are arranged so that neighbours read neighbouring memory, whether the innermost axis is reduced
// or kept. If there are too few outputs to fill the GPU, or the sums are very long, the elements of
// each output are cut into parts. Each part then has its own team, which stores a partial result in
// the workspace, and a second launch merges those. There are no atomics, so the bits are the same
// on every run.

namespace tenon::detail::cuda {

/// Runs one Reducing. The constructor takes the workspace, and `run` enqueues the work.
class Reducer {
 public:
  Reducer(const Reducing& job, const Device& device, Arena& arena);

  void run(const void* src, const void* addend, void* dst) const;

 private:
  Reducing job_;
  const CudaDevice& gpu_;
  void* partials_ = nullptr;  ///< [parts, outputs], if there are several parts.
};

}  // namespace tenon::detail::cuda
