#pragma once

#include "common/dispatch/arena.h"
#include "common/ops/image/boxes.h"
#include "cuda/runtime/device.h"

namespace tenon::detail::cuda {

/// Scratch memory for the batch indices of boxes. They arrive as floats, and are checked as
/// integers.
class BatchIndices {
 public:
  BatchIndices(int64_t boxes, Arena& arena) : boxes_(boxes), samples_(arena.take<int64_t>(boxes)) {}

  /// Enqueues their conversion and their check. A bad one is reported, and stays in the result.
  const int64_t* checked(const CudaDevice& gpu, BoxArray boxes, const IndexRule& rule) const;

 private:
  int64_t boxes_;
  int64_t* samples_;
};

}  // namespace tenon::detail::cuda
