#pragma once

#include <limits>
#include <numbers>

#include "x86/simd/fitted.h"

// The relatives of exp and log on vectors, and the hyperbolic functions, which are made of them.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// ln 2 in two parts, of which the first is short enough to be multiplied by an exponent exactly.
template <class W>
inline constexpr W kShortLn2 = by_type<W>(0.693359375, kLn2High);
template <class W>
inline constexpr W kRestOfLn2 = by_type<W>(-2.12194442e-4, kLn2Low);

/// exp(x + tail) = (1 + excess) * 2^n. The excess is accurate however small it is.
template <class W>
struct ReducedExponential {
  Lanes<W> n, excess;

  HWY_INLINE explicit ReducedExponential(Lanes<W> x) : n(exponent_of(x)) {
    expand(fma(n, -kRestOfLn2<W>, fma(n, -kShortLn2<W>, x)));
  }
  HWY_INLINE ReducedExponential(Lanes<W> x, Lanes<W> tail) : n(exponent_of(x + tail)) {
    expand(fma(n, -kShortLn2<W>, x) + fma(n, -kRestOfLn2<W>, tail));
  }

 private:
  HWY_INLINE static Lanes<W> exponent_of(Lanes<W> x) {
    return fma(x, std::numbers::log2e_v<W>, kRounderOf<W>) - kRounderOf<W>;
  }
  HWY_INLINE void expand(Lanes<W> r) { excess = fma(r * r, fitted(kExpm1Fit, r), r); }
};

template <class W>
HWY_INLINE Lanes<W> expm1(Lanes<W> x) {
  using V = Lanes<W>;
  const ReducedExponential<W> e(at_most(at_least(x, V(-40)), V(by_type<W>(89, 710))));
  // Half the result is computed, since 2^n can overflow where the result does not.
  const V scale = two_to_the(e.n - 1);
  const V half = fma(scale, e.excess, scale - W(0.5));
  return select(abs(x) < W(0x1p-60), x, half + half);
}

template <class W>
HWY_INLINE Lanes<W> exp2(Lanes<W> x) {
  using V = Lanes<W>;
  constexpr W kReach = by_type<W>(152, 1076);
  const V bounded = at_most(at_least(x, V(-kReach)), V(kReach));
  const V n = hn::Round(bounded.v);
  const V r = bounded - n;
  return times_two_to_the(fma(r, fitted(kExp2Fit, r), 1), n);
}

/// The logarithms of (1 + f) * 2^exponent, where 1 + f is within a factor sqrt(2) of 1.
template <class W>
struct ReducedLogarithm {
  using V = Lanes<W>;
  V exponent, f;
  V lost = V(0);  ///< What rounding took from f.

  /// For a positive, finite x.
  HWY_INLINE static ReducedLogarithm of(V x) {
    if constexpr (sizeof(W) == 4) {
      const SplitFloat split(x);
      return {split.exponent, split.fraction - 1};
    } else {
      const auto denormal = x < std::numeric_limits<W>::min();
      const SplitDouble split(select(denormal, x * 0x1p54, x));
      return {split.exponent - select(denormal, V(54), V(0)), split.fraction - 1};
    }
  }

  /// The rounded sum gives only the exponent, so f keeps the low bits of x.
  HWY_INLINE static ReducedLogarithm of_one_plus(V x) {
    const V n = std::conditional_t<sizeof(W) == 4, SplitFloat, SplitDouble>(x + 1).exponent;
    const V scale = times_two_to_the(V(1), negate(n));
    const V f = fma(x, scale, scale - 1);
    return {n, f, fma(x, scale, scale - 1 - f)};
  }

  HWY_INLINE V natural() const {
    return fma(exponent, kShortLn2<W>, fma(exponent, kRestOfLn2<W>, excess() + lost) + f);
  }

  HWY_INLINE V binary() const {
    constexpr TwoParts<W> kFactor(std::numbers::log2e_v<long double>);
    return fma(f, kFactor.high, fma(excess(), kFactor.high, f * kFactor.low)) + exponent;
  }

  HWY_INLINE V decimal() const {
    constexpr TwoParts<W> kFactor(std::numbers::log10e_v<long double>);
    // This is log10(2), in parts like those of ln 2.
    constexpr W kShort = by_type<W>(0x1.344p-2, 0x1.34413508p-2);
    constexpr W kRest = by_type<W>(4.605038981195214e-6, 0x1.f79fef311f12bp-34);
    const V small = fma(excess(), kFactor.high, fma(f, kFactor.low, exponent * kRest));
    return fma(exponent, kShort, fma(f, kFactor.high, small));
  }

 private:
  /// log(1 + f) - f
  HWY_INLINE V excess() const {
    if constexpr (sizeof(W) == 4) {
      return f * f * log_series(f);
    } else {
      const V s = f / (f + 2);
      return s * fma(s * s, atanh_series(s * s), negate(f));
    }
  }
};

/// A logarithm of any x, given the one that is right where x is positive and finite.
template <class W>
HWY_INLINE Lanes<W> with_ends_of_log(Lanes<W> x, Lanes<W> regular) {
  using V = Lanes<W>;
  return select(V(0) < x, select(x < kInfinity, regular, x),
                select(x == 0, V(-kInfinity), V(kNotANumber)));
}

template <class W>
HWY_INLINE Lanes<W> log2(Lanes<W> x) {
  return with_ends_of_log(x, ReducedLogarithm<W>::of(x).binary());
}

template <class W>
HWY_INLINE Lanes<W> log10(Lanes<W> x) {
  return with_ends_of_log(x, ReducedLogarithm<W>::of(x).decimal());
}

template <class W>
HWY_INLINE Lanes<W> log1p(Lanes<W> x) {
  const Lanes<W> regular = ReducedLogarithm<W>::of_one_plus(x).natural();
  return with_ends_of_log(x + 1, with_sign_of(regular, x));  // That keeps -0.0.
}

/// log1p(x) for x from 0 to 1, which needs no reduction.
template <class W>
HWY_INLINE Lanes<W> log1p_of_odds(Lanes<W> x) {
  return fma(x * x, fitted(kLog1pFit, x), x);
}

/// exp(|x|) / 2, which is finite a little further than exp(|x|) is.
template <class W>
HWY_INLINE Lanes<W> half_exp_of_size(Lanes<W> x) {
  const ReducedExponential<W> e(at_most(abs(x), Lanes<W>(by_type<W>(90, 711))));
  return times_two_to_the(e.excess + 1, e.n - 1);
}

template <class W>
HWY_INLINE Lanes<W> sinh(Lanes<W> x) {
  const Lanes<W> half = half_exp_of_size(x);
  return with_sign_of(select(abs(x) < 1, fitted_odd(kSinhFit, x), half - Lanes<W>(0.25) / half), x);
}

template <class W>
HWY_INLINE Lanes<W> cosh(Lanes<W> x) {
  const Lanes<W> half = half_exp_of_size(x);
  return half + Lanes<W>(0.25) / half;
}

/// log(1 + y), for a y that tends to 2 x. A huge x stands in for it, since y has overflowed.
template <class W>
HWY_INLINE Lanes<W> log1p_near_twice(Lanes<W> x, Lanes<W> y) {
  using V = Lanes<W>;
  const auto is_moderate = x < W(0x1p60);
  auto reduced = ReducedLogarithm<W>::of_one_plus(select(is_moderate, y, x));
  reduced.exponent = reduced.exponent + select(is_moderate, V(0), V(1));
  return select(x < kInfinity, reduced.natural(), x);
}

template <class W>
HWY_INLINE Lanes<W> asinh(Lanes<W> x) {
  const Lanes<W> beyond_one = x * x / (sqrt(fma(x, x, 1)) + 1);  // Of sqrt(x^2 + 1).
  return with_sign_of(log1p_near_twice(abs(x), abs(x) + beyond_one), x);
}

template <class W>
HWY_INLINE Lanes<W> acosh(Lanes<W> x) {
  const Lanes<W> t = x - 1;
  return select(x < 1, Lanes<W>(kNotANumber), log1p_near_twice(x, t + sqrt(fma(t, t, t + t))));
}

template <class W>
HWY_INLINE Lanes<W> atanh(Lanes<W> x) {
  using V = Lanes<W>;
  const V size = abs(x), rest = V(1) - size;
  const V twice = ReducedLogarithm<W>::of_one_plus((size + size) / rest).natural();
  const V beyond = select(rest == 0, V(kInfinity), V(kNotANumber));
  return with_sign_of(select(V(0) < rest, twice * W(0.5), beyond), x);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
