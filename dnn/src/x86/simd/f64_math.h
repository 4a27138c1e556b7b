#pragma once

#include <numbers>

#include "x86/simd/lanes.h"

// The elementary functions on vectors of f64, by the methods that math.h explains for f32. The
// polynomials are Chebyshev fits, good to a few parts in 1e17 of the result before rounding.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

using Longs = Lanes<int64_t>;

/// Adding this to a double below 2^51 rounds it to an integer, which is left in the low bits.
inline constexpr double kIntegerRounder = 0x1.8p52;
/// ln 2 in two parts, of which the first is short enough to be multiplied by an exponent exactly.
inline constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;

/// The sum of coefficients[i] x^i. The even and the odd terms are two chains that run side by side,
/// since one chain of this length would leave the processor waiting for its own results.
template <int kCount>
HWY_INLINE Doubles long_polynomial(Doubles x, const double (&coefficients)[kCount]) {
  const Doubles square = x * x;
  std::array<Doubles, 2> chains;
#pragma GCC unroll 32
  for (int i = kCount - 1; i >= 0; --i) {
    chains[i % 2] = i + 2 < kCount ? fma(chains[i % 2], square, coefficients[i]) : coefficients[i];
  }
  return fma(chains[1], x, chains[0]);
}

/// exp(x + tail) = fraction * 2^n, for a tail that is far smaller than x.
struct SplitExponential64 {
  Doubles fraction, n;

  HWY_INLINE explicit SplitExponential64(Doubles x, Doubles tail = 0)
      : n(fma(x + tail, std::numbers::log2e, kIntegerRounder) - kIntegerRounder) {
    const Doubles r = fma(n, -kLn2High, x) + fma(n, -kLn2Low, tail);
    const Doubles series = long_polynomial(
        r, {0.5000000000000001, 0.16666666666666669, 0.04166666666662394, 0.008333333333330048,
            0.0013888888917307917, 0.0001984126986312606, 2.4801521149665677e-05,
            2.7557268347499137e-06, 2.762015799025116e-07, 2.510043897623718e-08});
    fraction = fma(r * r, series, r) + 1;
  }

  /// For a whole number from -1023, which gives 0, to 1023.
  HWY_INLINE static Doubles power_of_two(Doubles exponent) {
    return Longs(hn::ShiftLeft<52>((exponent + (kIntegerRounder + 1023)).as<int64_t>().v))
        .as<double>();
  }

  /// Scaling in two steps lets the result overflow, or become denormal, by itself.
  HWY_INLINE Doubles value() const {
    const Doubles half = fma(n, 0.5, kIntegerRounder) - kIntegerRounder;
    return fraction * power_of_two(half) * power_of_two(n - half);
  }
};

HWY_INLINE Doubles decay(Doubles x) {
  const SplitExponential64 split(at_least(x, Doubles(-709.1)));
  return split.fraction * SplitExponential64::power_of_two(split.n);
}

inline Doubles exp(Doubles x) {
  return SplitExponential64(at_most(at_least(x, Doubles(-746)), Doubles(710))).value();
}

/// A positive, normal x = fraction * 2^exponent, with the fraction within a factor sqrt(2) of 1.
struct SplitDouble {
  Doubles fraction, exponent;

  HWY_INLINE explicit SplitDouble(Doubles x) {
    constexpr int64_t kFromRootHalfToOne = 0x3ff0000000000000 - 0x3fe6a09e667f3bcd;
    const Longs moved = x.as<int64_t>() + kFromRootHalfToOne;
    const Longs field = Lanes<uint64_t>(hn::ShiftRight<52>(moved.as<uint64_t>().v)).as<int64_t>();
    fraction = (x.as<int64_t>() - hn::ShiftLeft<52>((field - 1023).v)).as<double>();
    exponent =
        (field + Doubles(kIntegerRounder).as<int64_t>()).as<double>() - (kIntegerRounder + 1023);
  }
};

/// 2 atanh(s) = 2 s + s^3 atanh_series(s^2), for |s| up to 0.172.
HWY_INLINE Doubles atanh_series(Doubles square) {
  return long_polynomial(
      square, {0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726,
               0.18182889433757515, 0.15331711346672997, 0.14616576421644387});
}

/// log(1 + f) = 2 atanh(s), with s = f / (2 + f).
inline Doubles log(Doubles x) {
  using Limits = std::numeric_limits<double>;
  const auto denormal = x < Limits::min();
  const SplitDouble split(select(denormal, x * 0x1p54, x));
  const Doubles exponent = split.exponent - select(denormal, Doubles(54), Doubles(0));
  const Doubles f = split.fraction - 1;
  const Doubles s = f / (f + 2);
  const Doubles small = fma(s, s * s * atanh_series(s * s) - f, exponent * kLn2Low) + f;
  return select(Doubles(0) < x, select(x < Limits::infinity(), fma(exponent, kLn2High, small), x),
                select(x == 0, Doubles(-Limits::infinity()), Doubles(Limits::quiet_NaN())));
}

/// sin(x + pi / 2) if kCosine, and else sin(x).
template <bool kCosine>
inline Doubles sinusoid(Doubles x) {
  if (HWY_UNLIKELY(!(abs(x) < 0x1p20).all())) {
    const Doubles far =
        lane_by_lane(x, x, [](double y, double) { return kCosine ? std::cos(y) : std::sin(y); });
    return select(abs(x) < 0x1p20, sinusoid<kCosine>(select(abs(x) < 0x1p20, x, Doubles(0))), far);
  }
  constexpr double kPhase = kCosine ? 0.5 : 0;
  const Doubles turns = fma(x, std::numbers::inv_pi, kPhase) + kIntegerRounder;
  const Doubles n = turns - kIntegerRounder - kPhase;
  // This is pi in three parts. The first two products are exact.
  const Doubles r = x - n * 0x1.921fb544p+1 - n * 0x1.0b4611a4p-33 - n * 0x1.13198a2e03707p-64;
  const Doubles series = long_polynomial(
      r * r, {-0.16666666666666666, 0.008333333333333316, -0.00019841269841254971,
              2.7557319219162273e-06, -2.5052107616873647e-08, 1.6058977304519656e-10,
              -7.643970043159376e-13, 2.731441604451164e-15});
  // Towards pi / 2 the terms of that series cancel, so there it is the cosine of the distance left.
  const Doubles left = (Doubles(std::numbers::pi / 2) - abs(r)) + 6.123233995736766e-17;
  const Doubles cosine =
      long_polynomial(left * left, {-1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800,
                                    1. / 479001600, -1. / 87178291200, 1. / 20922789888000});
  const Doubles size = select(abs(r) < 1, fma(r * r * r, series, r), fma(left * left, cosine, 1));
  const Doubles sine = with_sign_of(size, r);  // That keeps -0.0.
  return hn::Xor(sine.v, Longs(hn::ShiftLeft<63>(turns.as<int64_t>().v)).as<double>().v);
}

HWY_INLINE Doubles sin(Doubles x) { return sinusoid<false>(x); }
HWY_INLINE Doubles cos(Doubles x) { return sinusoid<true>(x); }

inline Doubles tanh(Doubles x) {
  const Doubles series =
      long_polynomial(x * x, {-0.3333333333333332, 0.13333333333326658, -0.05396825396139557,
                              0.021869488260559115, -0.008863229830925709, 0.0035920589774734554,
                              -0.001455309297534642, 0.0005874372860094381, -0.00023077616269519857,
                              7.959955735264808e-05, -1.724487449484433e-05});
  const Doubles e = decay(abs(x) * -2);
  const Doubles far = Doubles(1) - (e + e) / (e + 1);
  return with_sign_of(select(abs(x) < 0.625, fma(x * x * x, series, x), far), x);
}

/// Beyond this, the Gaussian is 0 in f64.
inline constexpr double kGaussianReach64 = 39;

inline Doubles gaussian(Doubles x) {
  // The square of the top 26 bits is exact, and the rest of x^2 is carried along.
  const Doubles size = at_most(abs(x), Doubles(kGaussianReach64));
  const Doubles top = Longs(hn::And(size.as<int64_t>().v, Longs(~0x7ffffffL).v)).as<double>();
  return SplitExponential64(top * top * -0.5, (top - size) * (top + size) * 0.5).value();
}

/// The area under the normal curve beyond t = |x|. Over the Gaussian, and times t + 5, it is a
/// smooth function of (t - 5) / (t + 5).
inline Doubles normal_tail(Doubles x) {
  const Doubles t = at_most(abs(x), Doubles(kGaussianReach64));
  const Doubles share = Doubles(1) / (t + 5);
  const Doubles series =
      long_polynomial(fma(t + t, share, -1),
                      {0.769193049750063,       -0.6653825028900567,     0.49530561596997413,
                       -0.3135331566712972,     0.16502036617050125,     -0.06911863870647603,
                       0.02079506679756127,     -0.0029933767691486595,  -0.0007978693748357744,
                       0.0005448990631115775,   -5.937586628754692e-05,  -4.97628550135492e-05,
                       1.6681703243336036e-05,  3.981187595086805e-06,   -2.7703182150249228e-06,
                       -3.3750374105465063e-07, 4.3443262127372027e-07,  4.3763529525215385e-08,
                       -6.666824578664184e-08,  -1.0618670329504449e-08, 7.627408942955018e-09,
                       2.2239564920786285e-09});
  return gaussian(x) * (series * share);
}

HWY_INLINE Doubles normal_cdf(Doubles x) {
  const Doubles tail = normal_tail(x);
  return select(x < 0, tail, Doubles(1) - tail);
}

inline Doubles erf(Doubles x) {
  const Doubles series = long_polynomial(
      x * x, {0.12837916709551256, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
              0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707,
              -1.492473690741966e-05, 1.6447424703317362e-06, -1.6208483801871705e-07,
              1.3720064546777686e-08, -7.795898827002142e-10});
  const Doubles far = fma(normal_tail(x * std::numbers::sqrt2), -2, 1);
  return select(abs(x) < 1, fma(x, series, x), with_sign_of(far, x));
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
