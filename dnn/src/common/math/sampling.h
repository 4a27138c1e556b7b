#pragma once

#include "common/math/interpolation.h"
#include "common/plans/sampling.h"

// The taps of a point on plain numbers, for GPU threads.

namespace tenon::detail::scalar {

template <class V>
TENON_FORMULA V pixel_below(V x) {
  return std::floor(x);
}

template <class V>
TENON_FORMULA V pixel_nearest(V x) {
  return std::rint(x);
}

#include "common/math/sampling-inl.h"

}  // namespace tenon::detail::scalar
