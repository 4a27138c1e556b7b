#pragma once

#include "common/plans/resampling.h"
#include "cuda/runtime/device.h"

// The separable form of the sampler engine, which resizes images and gives the gradient of that.
// One small launch lists the taps of each axis. In a second, each thread gathers the product of
// those lists for one output pixel. Nothing is scattered, so a gradient has no atomics and is
// repeatable. The nearest modes need no lists, and copy in units of up to 16 bytes.

namespace tenon::detail::cuda {

/// The scratch memory of a Resampling, and the way to run it.
class Resampler {
 public:
  Resampler(const Resampling& plan, const Device& device, Arena& arena);

  static const char* declines(const Resampling& plan);

  void run(const ConstTensorND& inputs, const TensorND& outputs) const;

 private:
  const Resampling& plan_;
  const CudaDevice& gpu_;
  Arena arena_;  // As it was before this took from it.
};

}  // namespace tenon::detail::cuda
