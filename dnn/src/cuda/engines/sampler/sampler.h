#pragma once

#include "common/plans/sampling.h"
#include "cuda/engines/sampler/spreader.h"

// The engine that runs a Sampling: it interpolates images at given points, or gives the gradients.
//
// A team of up to a warp takes one point. Each of its threads finds the taps, and blends its share
// of the channels (see blend.cuh). In planes a team is one thread, so that a warp writes
// neighbouring points, and if that makes too few threads, the channels are cut into slices. For the
// gradient of a point, a team adds up its threads' products by shuffles.
//
// For the image's gradient, a kernel lists the taps for a Spreader. That works on rows of channels,
// so planes are transposed on the way in and out.

namespace tenon::detail::cuda {

class Sampler {
 public:
  static const char* declines(const Sampling& job);

  Sampler(const Sampling& job, const Device& device, Arena& arena);
  void run();

 private:
  void spread();

  const Sampling& job_;
  const CudaDevice& gpu_;
  std::optional<Spreader> spreader_;
  TensorND value_rows_, sum_rows_;  // For planes: their copies, channels-last.
};

}  // namespace tenon::detail::cuda
