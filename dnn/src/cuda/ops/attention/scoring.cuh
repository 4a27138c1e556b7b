#pragma once

#include "common/plans/attending.h"
#include "cuda/device/primitives.cuh"

// The steps from the dot product of a query and a key to their score, for both of our kernels.

namespace tenon::detail::cuda {

/// A score, and its derivative by the scaled dot product in it.
template <class W>
struct Score {
  W value, slope;
};

/// A problem, with its constants in the type W in which it is computed.
template <class W>
struct Scoring : Attending {
  explicit Scoring(const Attending& problem)
      : Attending(problem),
        factor(static_cast<W>(scale)),
        cap(static_cast<W>(softcap)),
        factor_under_cap(static_cast<W>(softcap > 0 ? scale / softcap : 0)),
        kept_factor(static_cast<W>(dropout.scale)),
        has_cap(softcap > 0),
        drops(dropout.is_on()) {}

  __device__ Score<W> scaled(W product) const { return {product * factor, 1}; }

  __device__ Score<W> capped(W product) const {
    const W unit = std::tanh(product * factor_under_cap);
    return {unit * cap, (1 - unit) * (1 + unit)};
  }

  __device__ W slope_of(int64_t sample, int64_t head) const {
    return alibi_slopes.get<W>(sample, head);
  }

  W factor, cap, factor_under_cap;
  W kept_factor;  ///< What dropout multiplies the weights that it keeps by.
  bool has_cap, drops;
};

/// What ALiBi takes from the score of a key that lies `ahead` of the query's position.
template <class W>
__device__ W alibi(W slope, W ahead) {
  return slope * std::fabs(ahead);
}

}  // namespace tenon::detail::cuda
