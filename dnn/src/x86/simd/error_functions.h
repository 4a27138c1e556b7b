#pragma once

#include <limits>

#include "x86/simd/exp_log.h"

// The complement of the error function, and the inverses of both, on vectors. math.h has erf.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

template <class W>
HWY_INLINE Lanes<W> erfc(Lanes<W> x) {
  using V = Lanes<W>;
  const V t = at_most(abs(x), V(by_type<W>(10.125, 27.375)));
  // The exponential would magnify the rounding of t^2. The square of its top half is exact.
  constexpr BitsOf<W> kTopHalf = -(BitsOf<W>{1} << (std::numeric_limits<W>::digits + 1) / 2);
  const V top = hn::And(t.v, Lanes<BitsOf<W>>(kTopHalf).template as<W>().v);
  const ReducedExponential<W> e(negate(top * top), (top - t) * (top + t));
  const V divisor = fma(t, fitted(kErfcFit, (t - 3) / (t + 3)), 1);
  const V tail = times_two_to_the((e.excess + 1) / divisor, e.n);
  return select(x < 0, V(2) - tail, tail);
}

/// erfcinv(x), for an x below 0.0034.
template <class W>
HWY_NOINLINE Lanes<W> erfcinv_of_small(Lanes<W> x) {
  const Lanes<W> root = sqrt(negate(log(x)));
  return root * fitted(kErfcinvFit, Lanes<W>(1) / sqrt(root) - W(0.4375));
}

/// erfinv(x), where `rest` is 1 - |x|. Near the ends, it is `rest` that must be exact.
template <class W>
HWY_INLINE Lanes<W> inverse_of_erf(Lanes<W> x, Lanes<W> rest) {
  const Lanes<W> depth = negate(log(rest * (Lanes<W>(2) - rest)));
  const Lanes<W> central = x * fitted(kErfinvFit, depth);
  const auto is_central = depth < 5;
  if (HWY_LIKELY(is_central.all())) return central;
  return select(is_central, central, with_sign_of(erfcinv_of_small(rest), x));
}

template <class W>
HWY_INLINE Lanes<W> erfinv(Lanes<W> x) {
  return inverse_of_erf(x, Lanes<W>(1) - abs(x));
}

template <class W>
HWY_INLINE Lanes<W> erfcinv(Lanes<W> x) {
  return inverse_of_erf(Lanes<W>(1) - x, at_most(x, Lanes<W>(2) - x));
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
