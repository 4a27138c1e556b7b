#pragma once

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/plans/reducing.h"
#include "x86/simd/simd.h"

// The engine behind Reduce, global pooling and the gradient of a bias. Each output combines many
// elements of src, called its terms. To fold terms is to combine them with the operation of the
// mode, such as a sum or a maximum.
//
// A pass cuts the terms of each output into parts of a fixed size, and folds each part to a partial
// result. If there is more than one part, the next pass reduces the partial results in the same
// way, until one is left. The parts give the threads work even when there is a single output. They
// also make a long sum a tree, whose rounding grows far more slowly than that of a running sum, and
// whose shape does not depend on the number of threads.
//
// Vectors always run along the contiguous axis. If that axis is kept, each vector lane follows one
// output, and rows of src are folded into a row of results. If it is reduced, a row is folded in
// vectors whose lanes are combined at its end. That last step would dominate a very short row, so
// such rows are transposed in the cache and treated as columns. Other dtypes are cast a few
// thousand elements at a time, so the loops are compiled only for the types in which they compute.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Holds the partial results, and runs the passes. Reducing describes the interface.
class Reducer {
 public:
  /// Whether it can fold a src that is not dense. That needs long contiguous runs between the gaps.
  static bool takes_gaps_of(const Reducing& reducing);

  Reducer(const Reducing& reducing, const Device& device, Arena& arena);

  void run(const void* src, const void* addend, void* dst) const;

 private:
  Reducing first_;
  const Device& device_;
  // A pass writes its partial results to one of these, and the next reads them and writes the
  // other.
  std::array<void*, 2> partials_{};
  // The results of the last pass, if they still need a cast or an addend. If null, they go to dst.
  void* results_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
