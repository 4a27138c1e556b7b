#pragma once

#include "common/math/mode_formulas.h"
#include "cuda/device/quick_math.cuh"

// The arithmetic of the elementwise engine (see map.h): a mode on the lanes of one vector.
//
// The mode is looked for once for the whole vector. A short formula is then written out for each
// lane. A long one is a function that each lane calls, so that it is compiled once for all lanes
// and kernels, and its registers do not count against the cheap modes.

namespace tenon::detail::scalar::quick {

/// It is 2 atanh(s), with s = x / (2 + x), to a relative error of 2e-6.
__device__ inline float log1p_of_odds(float x) {
  const float ratio = divide(x, 1 + 0.5F * x);
  const float square = ratio * ratio;
  float series = 1.0F / 2304;
  series = series * square + 1.0F / 448;
  series = series * square + 1.0F / 80;
  series = series * square + 1.0F / 12;
  return ratio + ratio * square * series;
}

#include "common/math/activation_modes-inl.h"

}  // namespace tenon::detail::scalar::quick

namespace tenon::detail::cuda {

/// Among the costly modes, these are the ones that models spend time in, on f32 or 16-bit data.
template <class W>
constexpr bool is_written_out(Elemwise::Mode mode) {
  using Mode = Elemwise::Mode;
  if (!std::is_same_v<W, float>) return !traits_of(mode).is_costly && mode != Mode::div;
  return !traits_of(mode).is_costly || kind_of(mode) >= ModeKind::activation ||
         mode == Mode::sqrt || mode == Mode::rsqrt || mode == Mode::exp || mode == Mode::log ||
         mode == Mode::erf || mode == Mode::tanh;
}

template <Elemwise::Mode kMode, class W>
[[gnu::noinline]] __device__ W evaluate_apart(W a, W b, W c) {
  return scalar::evaluate<kMode>(a, b, c);
}

/// The kernel with eight lanes writes results of 16 bits or less. Their rounding hides the error of
/// the approximate activations, so it uses those.
template <Elemwise::Mode kMode, int kLanes, class W>
__device__ W evaluate_lane(W a, W b, [[maybe_unused]] W c) {
  if constexpr (kLanes == 8 && kind_of(kMode) == ModeKind::activation) {
    return scalar::quick::evaluate_activation<kMode>(a, b);
  } else if constexpr (kLanes == 8 && kind_of(kMode) == ModeKind::gradient) {
    return scalar::quick::evaluate_gradient<kMode>(a, b, c);
  } else if constexpr (is_written_out<W>(kMode)) {
    return scalar::evaluate<kMode>(a, b, c);
  } else {
    return evaluate_apart<kMode>(a, b, c);
  }
}

/// Leaves the results in x[0]. The mode has kArity operands.
template <int kArity, class W, int kLanes>
__device__ void evaluate_lanes(Elemwise::Mode mode, Pack<W, kLanes> (&x)[3]) {
  visit_mode(mode, [&]<class Known>(Known) {
    if constexpr (is_computed_in<W>(Known::value) && arity_of(Known::value) == kArity) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        x[0][i] = evaluate_lane<Known::value, kLanes>(x[0][i], x[1][i], x[2][i]);
      }
    }
  });
}

}  // namespace tenon::detail::cuda
