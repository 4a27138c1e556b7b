#pragma once

#include "common/plans/resampling.h"
#include "x86/simd/simd.h"

// The separable form of the sampler engine, which resizes images and gives the gradient of that.
//
// A row is the outputs of one plane, depth and height. A task takes a piece of a band of rows,
// which means a run of their columns, and makes two passes over it in the cache. The first blends
// whole rows of the input, so it reads memory in long runs. The second blends along the rows, in
// one of three ways:
//
// - Where a pixel's channels fill vectors, with vectors across them, as in blend.h.
// - Where rows of one channel grow, the taps of a vector of outputs lie within a vector of inputs.
//   So each tap is one load and one permutation.
// - Otherwise the band is turned, so that its rows serve as more channels for the loop of blend.h.
//
// If wide pixels share no taps along a row, the first pass would save nothing, and the two are one.
// The nearest modes compute nothing, and only shuffle bytes: see nearest.cpp.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The scratch memory of a Resampling, and the way to run it.
class Resampler {
 public:
  Resampler(const Resampling& plan, const Device& device, Arena& arena);

  void run(const ConstTensorND& inputs, const TensorND& outputs) const;

 private:
  const Resampling& plan_;
  const Device& device_;
  Arena arena_;  // As it was before this took from it.
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
