#pragma once

#include <cmath>
#include <numbers>

#include "x86/simd/fitted.h"

// The tangent and the inverse trigonometric functions on vectors. math.h has the sine and cosine.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// x - n pi / 2, for a whole n below 2^20. All products but the last are exact.
HWY_INLINE Doubles without_quarter_turns(Doubles x, Doubles n) {
  return x - n * 0x1.921fb544p0 - n * 0x1.0b4611a4p-34 - n * 0x1.13198a2e03707p-65;
}

HWY_INLINE Floats without_quarter_turns(Floats x, Floats n) {
  return in_f64(x, n, [](Doubles angle, Doubles k) {
    return angle - k * 0x1.921fb544p0 - k * 0x1.0b4611a626331p-34;
  });
}

template <class W>
HWY_INLINE Lanes<W> tan(Lanes<W> x) {
  using V = Lanes<W>;
  const V turns = fma(x, 2 * std::numbers::inv_pi_v<W>, kRounderOf<W>);
  const V tangent = fitted_odd(kTanFit, without_quarter_turns(x, turns - kRounderOf<W>));
  const Truths<BitsOf<W>> is_odd{
      hn::TestBit(turns.template as<BitsOf<W>>().v, Lanes<BitsOf<W>>(1).v)};
  const V near = select(is_odd.template as<W>(), V(-1) / tangent, select(x == 0, x, tangent));
  const auto is_near = abs(x) < by_type<W>(0x1p17, 0x1p20);
  if (HWY_LIKELY(is_near.all())) return near;
  return select(is_near, near, lane_by_lane(x, x, [](W y, W) { return std::tan(y); }));
}

/// n pi / 2 + large + small. The first two may cancel, and are added first. What the rounding
/// of their sum loses goes in with the small terms.
template <class W>
HWY_INLINE Lanes<W> plus_quarter_turns(Lanes<W> n, Lanes<W> large, Lanes<W> small) {
  constexpr TwoParts<W> kQuarter(std::numbers::pi_v<long double> / 2);
  const Lanes<W> sum = fma(n, kQuarter.high, large);
  const Lanes<W> lost = fma(n, kQuarter.high, negate(sum)) + large;
  return sum + (fma(n, kQuarter.low, small) + lost);
}

/// Beyond 1/2, asin(|x|) = pi / 2 - 2 asin(s), with s = sqrt((1 - |x|) / 2). So it is always a
/// number of quarter turns, plus `large`, which is |x| or -2 s, plus the polynomial's small part.
template <class W>
struct ReducedArcsine {
  using V = Lanes<W>;
  V turns, large, small;

  HWY_INLINE explicit ReducedArcsine(V x) {
    const auto is_central = abs(x) < W(0.5);
    const V square = select(is_central, x * x, fma(abs(x), W(-0.5), W(0.5)));
    turns = select(is_central, V(0), V(1));
    large = select(is_central, abs(x), sqrt(square) * -2);
    small = large * square * fitted(kAsinFit, square);
  }
};

template <class W>
HWY_INLINE Lanes<W> asin(Lanes<W> x) {
  const ReducedArcsine<W> angle(x);
  return with_sign_of(plus_quarter_turns(angle.turns, angle.large, angle.small), x);
}

/// pi / 2 - asin(x), with the quarter turns taken together before anything is rounded.
template <class W>
HWY_INLINE Lanes<W> acos(Lanes<W> x) {
  const ReducedArcsine<W> angle(x);
  const Lanes<W> sign = with_sign_of(Lanes<W>(1), negate(x));
  return plus_quarter_turns(fma(sign, angle.turns, 1), sign * angle.large, sign * angle.small);
}

/// n pi / 2 + atan(t), for |t| up to 1.
template <class W>
HWY_INLINE Lanes<W> turned_arctangent(Lanes<W> n, Lanes<W> t) {
  const Lanes<W> square = t * t;
  return plus_quarter_turns(n, t, t * square * fitted(kAtanFit, square));
}

template <class W>
HWY_INLINE Lanes<W> atan(Lanes<W> x) {
  using V = Lanes<W>;
  const auto is_steep = V(1) < abs(x);
  const V t = select(is_steep, V(-1) / abs(x), abs(x));
  return with_sign_of(turned_arctangent(select(is_steep, V(1), V(0)), t), x);
}

template <class W>
HWY_INLINE Lanes<W> atan2(Lanes<W> y, Lanes<W> x) {
  using V = Lanes<W>;
  const V rise = abs(y), run = abs(x);
  const auto is_steep = run < rise;
  const V ratio = select(is_steep, negate(run), rise) / select(is_steep, rise, run);
  // Two zeros or two infinities have no ratio, but have an angle.
  const V t = select(rise == run, select(rise == 0, V(0), V(1)), ratio);
  // Left of the axis, which includes -0.0, the angle is measured back from pi.
  const V side = with_sign_of(V(1), x);
  return with_sign_of(turned_arctangent(select(is_steep, V(1), V(1) - side), t * side), y);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
