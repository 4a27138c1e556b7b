#pragma once

#include "common/math/formulas.h"
#include "cuda/device/primitives.cuh"

// The formulas of common/math/formulas-inl.h, compiled a second time on the GPU's approximate f32
// instructions. f64 keeps the exact functions. Where an instruction flushes denormals to zero, the
// version for the emulator does too, so that tests see what a GPU would give.
//
// A kernel on 16-bit data moves few bytes for each element. By an estimate from peak rates, it can
// spend some 40 instructions on one before arithmetic limits it instead of memory, and an exact
// erfc alone would take them all.

namespace tenon::detail::scalar::quick {

/// It gives 0 in place of a denormal. Its relative error is about |x| + 2 units in the last place.
__device__ inline float decay(float x) {
  const float exponent = x * 1.44269504F;
#ifdef __CUDA_ARCH__
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
#else
  return exponent < -126 ? 0 : std::exp2(exponent);
#endif
}

/// Squaring reaches the denormals, for one more instruction. They matter where a gate that small is
/// multiplied by its argument, as in SiLU.
__device__ inline float exp(float x) {
  const float root = decay(0.5F * x);
  return root * root;
}

/// For a divisor between 2^-126 and 2^126.
__device__ inline float divide(float a, float b) {
#ifdef __CUDA_ARCH__
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(b));
  return a * reciprocal;
#else
  return a * (abs(b) > 0x1p126F ? 0 : 1 / b);
#endif
}

__device__ inline double decay(double x) { return std::exp(x); }
__device__ inline double exp(double x) { return std::exp(x); }
__device__ inline double divide(double a, double b) { return a / b; }

__device__ inline float gaussian(float x) { return exp(-0.5F * x * x); }

/// The tail of the normal distribution beyond |x|, divided by gaussian(x), is a smooth function of
/// t = 1 / (1 + 0.3125 |x|). The polynomial is a minimax fit to it, with a relative error within
/// 6e-6.
__device__ inline float normal_cdf(float x) {
  const float t = divide(1.0F, 1 + 0.3125F * abs(x));
  float ratio = -0.0720012159F;
  ratio = ratio * t + 0.169244814F;
  ratio = ratio * t + 0.025729149F;
  ratio = ratio * t + 0.129959684F;
  ratio = ratio * t + 0.122268328F;
  ratio = ratio * t + 0.124796317F;
  const float tail = ratio * t * gaussian(x);
  return x < 0 ? tail : 1 - tail;
}

#include "common/math/formulas-inl.h"

}  // namespace tenon::detail::scalar::quick
