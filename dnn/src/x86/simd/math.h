#pragma once

#include <numbers>

#include "common/math/formulas.h"
#include "x86/simd/f64_math.h"

// The elementary functions on vectors. Highway's own f32 versions are not right over the whole
// range, so these replace them. Most reduce the argument to a small interval by an identity, such
// as exp(x) = 2^n exp(x - n ln 2), and evaluate a polynomial there. Special cases are blended in
// with `select`, so all lanes take the same path.
//
// The f32 polynomials are minimax fits for relative error, good to 1e-8 before rounding. f64_math.h
// has the same functions for f64. docs/accuracy.md has the measured errors.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

/// `f(f64 lanes of a, those of b)`, rounded.
template <class F>
HWY_INLINE Floats in_f64(Floats a, Floats b, const F& f) {
  const hn::Half<Tag<float>> half;
  const auto part = [&](auto x, auto y) {
    const Tag<double> wide;
    return hn::DemoteTo(half, f(hn::PromoteTo(wide, x), hn::PromoteTo(wide, y)).v);
  };
  return hn::Combine(Tag<float>(), part(hn::UpperHalf(half, a.v), hn::UpperHalf(half, b.v)),
                     part(hn::LowerHalf(half, a.v), hn::LowerHalf(half, b.v)));
}

/// exp(x + tail) = fraction * 2^n, for a tail that is far smaller than x. The fraction is near
/// 2^-kHeadroom. With some headroom, a result can become denormal while 2^n is still normal.
template <int kHeadroom = 0>
struct SplitExponential {
  Floats fraction;
  Ints biased;  ///< n + 127 in its low 22 bits, modulo 2^22.

  HWY_INLINE explicit SplitExponential(Floats x) { expand(reduce(x)); }
  HWY_INLINE SplitExponential(Floats x, Floats tail) { expand(reduce(x) + tail); }

  /// For n from -127, which gives 0, to 127.
  HWY_INLINE Floats value() const { return fraction * power_of_two(biased); }

  HWY_INLINE static Floats power_of_two(Ints exponent_field) {
    return Ints(hn::ShiftLeft<23>(exponent_field.v)).as<float>();
  }

 private:
  HWY_INLINE Floats reduce(Floats x) {
    // Adding this leaves an integer in the low bits.
    constexpr float kRounder = 0x1.8p23F + 127 + kHeadroom;
    const Floats rounded = fma(x, std::numbers::log2e_v<float>, kRounder);
    biased = rounded.as<int32_t>();
    const Floats n = rounded - kRounder;
    return fma(n, 2.12194442e-4F, fma(n, -0.693359375F, x));  // ln 2, in two parts.
  }

  HWY_INLINE void expand(Floats r) {
    constexpr float kOne = 1 / static_cast<float>(int64_t{1} << kHeadroom);
    fraction = polynomial(r, kOne, kOne, 0.49999994F * kOne, 0.166665211F * kOne,
                          0.041668389F * kOne, 0.0083687352F * kOne, 0.00138145592F * kOne);
  }
};

/// exp(x) for x <= 0, as in a softmax. It is cheaper than `exp`, since it cannot overflow and may
/// give 0 in place of a denormal.
HWY_INLINE Floats decay(Floats x) { return SplitExponential<>(at_least(x, Floats(-88))).value(); }

HWY_INLINE Floats exp(Floats x) {
  // Scaling in two steps lets the result overflow, or become denormal, by itself.
  const SplitExponential<> split(at_most(at_least(x, Floats(-104)), Floats(89)));
  const Ints twice_biased = split.biased + 127;
  const Ints half = hn::ShiftRight<1>(twice_biased.v);
  return split.fraction * SplitExponential<>::power_of_two(half) *
         SplitExponential<>::power_of_two(twice_biased - half);
}

/// A positive, finite x = fraction * 2^exponent, with the fraction within a factor sqrt(2) of 1.
struct SplitFloat {
  Floats fraction, exponent;

  HWY_INLINE explicit SplitFloat(Floats x) {
    const auto denormal = x < 0x1p-126F;
    const Ints bits = select(denormal, x * 0x1p23F, x).as<int32_t>();
    const Ints whole = hn::ShiftRight<23>((bits - 0x3f3504f3).v);  // The bits of sqrt(1/2).
    fraction = (bits - hn::ShiftLeft<23>(whole.v)).as<float>();
    exponent =
        Floats(hn::ConvertTo(Tag<float>(), whole.v)) - select(denormal, Floats(23), Floats(0));
  }
};

/// log(1 + f) = f + f^2 log_series(f), where 1 + f is such a fraction.
HWY_INLINE Floats log_series(Floats f) {
  return polynomial(f, -0.5F, 0.333333313F, -0.250008225F, 0.200012267F, -0.16623354F, 0.142017439F,
                    -0.131602079F, 0.127616987F, -0.0763458535F);
}

HWY_INLINE Floats log(Floats x) {
  const SplitFloat split(x);
  const Floats f = split.fraction - 1;
  const Floats small = fma(f * f, log_series(f), split.exponent * -2.12194442e-4F) + f;
  const Floats finite = fma(split.exponent, 0.693359375F, small);
  return select(Floats(0) < x, select(x < kInfinity, finite, x),
                select(x == 0, Floats(-kInfinity), Floats(kNotANumber)));
}

/// |base|^exponent for a finite base that is not 0. Working in f64 makes an exact power come out
/// so.
inline Doubles power_in_f64(Doubles base, Doubles exponent) {
  using Bits = Lanes<int64_t>;
  constexpr double kRounder = 0x1.8p52 + 1023;
  // base = m 2^e, with m within a factor sqrt(2) of 1, and log(m) = 2 atanh(s).
  const Bits field = hn::ShiftRight<52>(Doubles(base * std::numbers::sqrt2).as<int64_t>().v);
  const Doubles e = (field + Doubles(0x1.8p52).as<int64_t>()).as<double>() - kRounder;
  const Doubles m = (base.as<int64_t>() - hn::ShiftLeft<52>((field - 1023).v)).as<double>();
  const Doubles s = (m - 1) / (m + 1);
  const Doubles atanh =
      s * polynomial(s * s, 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13);
  const Doubles bits = exponent * fma(atanh, 2 * std::numbers::log2e, e);

  const Doubles bounded = at_most(at_least(bits, Doubles(-200)), Doubles(200));
  const Doubles rounded = bounded + kRounder;
  const Doubles r = (bounded - (rounded - kRounder)) * std::numbers::ln2;
  return polynomial(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040,
                    1.0 / 40320, 1.0 / 362880) *
         Bits(hn::ShiftLeft<52>(rounded.as<int64_t>().v)).as<double>();
}

inline Floats pow(Floats base, Floats exponent) {
  const Floats size = abs(base);
  const Floats regular = in_f64(size, exponent, power_in_f64);
  const Floats extreme =
      select((size == 0 && exponent < 0) || (Floats(0) < size && Floats(0) < exponent),
             Floats(kInfinity), Floats(0));
  Floats result = select(size == 0 || size == kInfinity, extreme, regular);
  result = select(is_nan(base) || is_nan(exponent), Floats(kNotANumber), result);
  result = select(exponent == 0 || base == 1 || (size == 1 && abs(exponent) == kInfinity),
                  Floats(1), result);

  const auto is_whole = [](Floats x) { return x == hn::Round(x.v); };
  result =
      select(is_whole(exponent) && !is_whole(exponent * 0.5F), with_sign_of(result, base), result);
  return select(base < 0 && size < kInfinity && !is_whole(exponent), Floats(kNotANumber), result);
}

/// For r within pi / 2 of 0, and with the sign flipped if `turns` is odd.
HWY_INLINE Floats signed_sine(Floats r, Ints turns) {
  const Floats s = r * r;
  const Floats series =
      polynomial(s, -0.166666597F, 0.00833306555F, -0.000198095222F, 2.60559023e-06F);
  const Floats sine = with_sign_of(fma(r * s, series, r), r);  // That keeps -0.0.
  return hn::Xor(sine.v, Ints(hn::ShiftLeft<31>(turns.v)).as<float>().v);
}

/// sin(pi x), for a small x.
HWY_INLINE Floats sin_pi(Floats x) {
  const Ints turns = hn::NearestInt(x.v);
  return signed_sine((x - hn::ConvertTo(Tag<float>(), turns.v)) * std::numbers::pi_v<float>, turns);
}

/// sin(x + pi / 2) if kCosine, and else sin(x).
template <bool kCosine>
inline Floats sinusoid(Floats x) {
  if (HWY_UNLIKELY(!(abs(x) < 0x1p17F).all())) {
    const Floats far =
        lane_by_lane(x, x, [](float y, float) { return kCosine ? std::cos(y) : std::sin(y); });
    return select(abs(x) < 0x1p17F, sinusoid<kCosine>(select(abs(x) < 0x1p17F, x, Floats(0))), far);
  }
  constexpr float kPhase = kCosine ? 0.5F : 0;
  const Ints turns = hn::NearestInt(fma(x, std::numbers::inv_pi_v<float>, kPhase).v);
  const Floats n = Floats(hn::ConvertTo(Tag<float>(), turns.v)) - kPhase;
  const Floats r = in_f64(x, n, [](Doubles angle, Doubles k) {
    return angle - k * 0x1.921fb544p1 - k * 0x1.0b4611a626331p-33;  // The first product is exact.
  });
  return signed_sine(r, turns);
}

HWY_INLINE Floats sin(Floats x) { return sinusoid<false>(x); }
HWY_INLINE Floats cos(Floats x) { return sinusoid<true>(x); }

HWY_INLINE Floats tanh(Floats x) {
  const Floats s = x * x;
  const Floats series =
      polynomial(s, -0.333332807F, 0.133314416F, -0.0537397154F, 0.020639088F, -0.00570498733F);
  const Floats e = decay(abs(x) * -2);
  const Floats far = Floats(1) - (e + e) / (e + 1);
  return with_sign_of(select(abs(x) < 0.625F, fma(x * s, series, x), far), x);
}

/// Beyond this, the Gaussian is 0 in f32.
inline constexpr float kGaussianReach = 14.86F;

HWY_INLINE Floats gaussian(Floats x) {
  // The exponential would magnify the rounding of x^2, so that is carried along.
  const Floats size = at_most(abs(x), Floats(kGaussianReach));
  if constexpr (kIsa == Isa::sse4) {
    const Floats top = Ints(hn::And(size.as<int32_t>().v, Ints(~0xfff).v)).as<float>();
    return SplitExponential<32>(top * top * -0.5F, (top - size) * (top + size) * 0.5F).value();
  } else {
    const Floats factor = size * -0.5F;
    const Floats product = fma(size, factor, 0);
    return SplitExponential<32>(product, hn::MulSub(size.v, factor.v, product.v)).value();
  }
}

/// The area under the normal curve beyond |x|: the Gaussian times a rational function.
HWY_INLINE Floats normal_tail(Floats x) {
  const Floats t = at_most(abs(x), Floats(kGaussianReach));
  return gaussian(x) *
         (polynomial(t, 0.5F, 0.436556786F, 0.181923032F, 0.0401837677F, 0.00404745247F) /
          polynomial(t, 1.0F, 1.67099845F, 1.19710624F, 0.466000259F, 0.100732714F, 0.0101453271F));
}

HWY_INLINE Floats normal_cdf(Floats x) {
  const Floats tail = normal_tail(x);
  return select(x < 0, tail, Floats(1) - tail);
}

HWY_INLINE Floats erf(Floats x) {
  const Floats series = polynomial(x * x, 0.128379166F, -0.37612626F, 0.112835854F, -0.0268538129F,
                                   0.00518832915F, -0.00080102036F, 7.85389202e-05F);
  const Floats far = fma(normal_tail(x * std::numbers::sqrt2_v<float>), -2, 1);
  return select(abs(x) < 1, fma(x, series, x), with_sign_of(far, x));
}

/// Powers of f64 and of integers have no vector form here.
template <class W>
HWY_INLINE Lanes<W> pow(Lanes<W> base, Lanes<W> exponent) {
  return lane_by_lane(base, exponent, [](W x, W y) { return scalar::pow(x, y); });
}

/// exact_math.h divides integers.
HWY_INLINE Floats divide(Floats a, Floats b) { return a / b; }
HWY_INLINE Doubles divide(Doubles a, Doubles b) { return a / b; }

#include "common/math/formulas-inl.h"

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
