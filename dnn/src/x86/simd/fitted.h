#pragma once

#include <limits>
#include <tuple>
#include <type_traits>

#include "x86/simd/fits.h"
#include "x86/simd/math.h"

// What lets a function be written once for vectors of f32 and of f64, which differ only in their
// constants and in the lengths of their polynomials. exp_log.h, trigonometry.h and
// error_functions.h are written so, by the methods that math.h explains.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

template <class W>
constexpr W by_type(double in_f32, double in_f64) {
  return static_cast<W>(sizeof(W) == 4 ? in_f32 : in_f64);
}

/// The integer with as many bits as the float W.
template <class W>
using BitsOf = std::conditional_t<sizeof(W) == 4, int32_t, int64_t>;

/// Adding this to a small number rounds it to an integer, which is left in the low bits.
template <class W>
inline constexpr W kRounderOf = by_type<W>(0x1.8p23, kIntegerRounder);

/// A constant as the nearest W, and what is left of it.
template <class W>
struct TwoParts {
  W high, low;

  constexpr explicit TwoParts(long double exact)
      : high(static_cast<W>(exact)), low(static_cast<W>(exact - high)) {}
};

/// A polynomial of fits.h. The higher terms of a long one are two chains that run side by side, as
/// in `long_polynomial`. The first terms are not, since two chains round more.
template <class W, class Fit>
HWY_INLINE Lanes<W> fitted(const Fit& fit, Lanes<W> x) {
  const auto& terms = std::get<sizeof(W) / 8>(std::tie(fit.f32, fit.f64));
  constexpr int kCount = sizeof(terms) / sizeof(W);
  constexpr int kFirstPaired = kCount > 10 ? 4 : kCount - 2;
  const Lanes<W> square = x * x;
  std::array<Lanes<W>, 2> chains;
#pragma GCC unroll 40
  for (int i = kCount - 1; i >= kFirstPaired; --i) {
    chains[i % 2] = i + 2 < kCount ? fma(chains[i % 2], square, terms[i]) : terms[i];
  }
  Lanes<W> sum = fma(chains[1 - kFirstPaired % 2], x, chains[kFirstPaired % 2]);
#pragma GCC unroll 8
  for (int i = kFirstPaired - 1; i >= 0; --i) sum = fma(sum, x, terms[i]);
  return sum;
}

/// x + x^3 P(x^2)
template <class W, class Fit>
HWY_INLINE Lanes<W> fitted_odd(const Fit& fit, Lanes<W> x) {
  const Lanes<W> square = x * x;
  return fma(x * square, fitted(fit, square), x);
}

/// 2^n, for a whole n for which that is normal.
template <class W>
HWY_INLINE Lanes<W> two_to_the(Lanes<W> n) {
  using Limits = std::numeric_limits<W>;
  const auto biased = (n + (kRounderOf<W> + (Limits::max_exponent - 1))).template as<BitsOf<W>>();
  return Lanes<BitsOf<W>>(hn::ShiftLeft<Limits::digits - 1>(biased.v)).template as<W>();
}

/// x * 2^n, for an x near 1 and a whole n of up to twice that size. It may overflow or be denormal.
template <class W>
HWY_INLINE Lanes<W> times_two_to_the(Lanes<W> x, Lanes<W> n) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(W) == 4) {
    return Vec<W>{_mm512_maskz_scalef_ps(0xffff, x.v.raw, n.v.raw)};
  } else {
    return Vec<W>{_mm512_maskz_scalef_pd(0xff, x.v.raw, n.v.raw)};
  }
#else
  const Lanes<W> half = fma(n, W(0.5), kRounderOf<W>) - kRounderOf<W>;
  return x * two_to_the(half) * two_to_the(n - half);
#endif
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
