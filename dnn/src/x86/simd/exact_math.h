#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "common/math/mode_formulas.h"
#include "x86/simd/math.h"

// The operations on vectors whose results are exact: rounding, remainders, integer division, and
// bits. x86 divides no vectors of integers, so they are divided as f64. Below 2^53, a quotient that
// is not whole is too far from a whole number to round to it.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

template <class W>
HWY_INLINE Lanes<W> floor(Lanes<W> x) {
  return hn::Floor(x.v);
}

template <class W>
HWY_INLINE Lanes<W> ceil(Lanes<W> x) {
  return hn::Ceil(x.v);
}

template <class W>
HWY_INLINE Lanes<W> rint(Lanes<W> x) {
  return hn::Round(x.v);
}

template <class W>
HWY_INLINE Lanes<W> trunc(Lanes<W> x) {
  return hn::Trunc(x.v);
}

/// a - quotient * b, rounded only once, even on SSE4.2.
template <class W>
HWY_INLINE Lanes<W> residual(Lanes<W> a, Lanes<W> quotient, Lanes<W> b) {
  if constexpr (kIsa == Isa::sse4 && std::is_floating_point_v<W>) {
    auto results = a.unpack();
    const auto quotients = quotient.unpack(), divisors = b.unpack();
    for (int64_t i = 0; i < kLanes<W>; ++i)
      results[i] = scalar::residual(results[i], quotients[i], divisors[i]);
    return hn::LoadU(Tag<W>(), results.data());
  } else {
    return fma(negate(quotient), b, a);
  }
}

/// While the quotient is small enough to be exact, so is the residual. If the quotient was rounded
/// up to a whole number, the residual is negative, and one divisor puts it right.
template <class W>
HWY_INLINE Lanes<W> fmod(Lanes<W> a, Lanes<W> b) {
  const Lanes<W> quotient = trunc(abs(a) / abs(b));
  if (HWY_UNLIKELY(!(quotient < 1 / std::numeric_limits<W>::epsilon()).all()))
    return lane_by_lane(a, b, [](W x, W y) { return std::fmod(x, y); });
  const Lanes<W> left = select(quotient == 0, abs(a), residual(abs(a), quotient, abs(b)));
  return with_sign_of(select(left < 0, left + abs(b), left), a);
}

HWY_INLINE Ints divide(Ints a, Ints b) {
  const hn::Half<Tag<int32_t>> half;
  const auto part = [&](auto x, auto y) {
    const Tag<double> wide;
    return hn::DemoteTo(half, hn::Div(hn::PromoteTo(wide, x), hn::PromoteTo(wide, y)));
  };
  const Ints quotient =
      hn::Combine(Tag<int32_t>(), part(hn::UpperHalf(half, a.v), hn::UpperHalf(half, b.v)),
                  part(hn::LowerHalf(half, a.v), hn::LowerHalf(half, b.v)));
  return select(b == 0, Ints(0), select(b == -1, negate(a), quotient));
}

HWY_INLINE Longs divide(Longs a, Longs b) {
  const auto is_small = [](Longs x) {
    constexpr int64_t kReach = int64_t{1} << 51;
    return Longs(-kReach) < x && x < kReach;
  };
  if (HWY_UNLIKELY(!(is_small(a) && is_small(b)).all()))
    return lane_by_lane(a, b, [](int64_t x, int64_t y) { return scalar::divide(x, y); });
  const Longs rounder = Doubles(kIntegerRounder).as<int64_t>();
  const auto real = [&](Longs x) { return (x + rounder).as<double>() - kIntegerRounder; };
  const Longs quotient = (trunc(real(a) / real(b)) + kIntegerRounder).as<int64_t>() - rounder;
  return select(b == 0, Longs(0), quotient);
}

template <class W>
HWY_INLINE Lanes<W> operator~(Lanes<W> a) {
  return hn::Not(a.v);
}

template <class W>
HWY_INLINE Lanes<W> operator&(Lanes<W> a, Lanes<W> b) {
  return hn::And(a.v, b.v);
}

template <class W>
HWY_INLINE Lanes<W> operator|(Lanes<W> a, Lanes<W> b) {
  return hn::Or(a.v, b.v);
}

template <class W>
HWY_INLINE Lanes<W> operator^(Lanes<W> a, Lanes<W> b) {
  return hn::Xor(a.v, b.v);
}

/// Shifts each lane by its own count, which is less than its width. x86 has instructions for that
/// only in wide lanes. Narrow ones are shifted by 1, 2, 4 and 8, as the bits of the count say.
template <bool kLeft, int kStep = 1, class W>
HWY_INLINE Lanes<W> shifted(Lanes<W> x, [[maybe_unused]] Lanes<W> count) {
  if constexpr (sizeof(W) >= 4) {
    return kLeft ? hn::Shl(x.v, count.v) : hn::Shr(x.v, count.v);
  } else if constexpr (kStep == 8 * sizeof(W)) {
    return x;
  } else {
    const Lanes<W> moved = kLeft ? hn::ShiftLeft<kStep>(x.v) : hn::ShiftRight<kStep>(x.v);
    return shifted<kLeft, 2 * kStep>(select((count & Lanes<W>(kStep)) == 0, x, moved), count);
  }
}

/// `beyond` is the result where every bit is shifted out.
template <bool kLeft, class W>
HWY_INLINE Lanes<W> shifted_or(Lanes<W> x, Lanes<W> count, Lanes<W> beyond) {
  const Lanes<W> within = count & Lanes<W>(8 * sizeof(W) - 1);
  return select(within == count, shifted<kLeft>(x, within), beyond);
}

template <class W>
HWY_INLINE Lanes<W> shift_left(Lanes<W> x, Lanes<W> count) {
  return shifted_or<true>(x, count, Lanes<W>(0));
}

template <class W>
HWY_INLINE Lanes<W> shift_right(Lanes<W> x, Lanes<W> count) {
  return shifted_or<false>(x, count, select(x < 0, ~Lanes<W>(0), Lanes<W>(0)));
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
