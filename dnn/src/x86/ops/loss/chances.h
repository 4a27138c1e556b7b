#pragma once

#include <limits>
#include <numbers>

#include "x86/simd/math.h"
#include "x86/simd/runs.h"

// Probabilities that cannot underflow, for CtcLoss. common/ops/loss/ctc_loss.h says why.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// A vector of probabilities, each fraction * 2^exponent. The exponent is a whole number, or -inf.
///
/// Max and Min give their second operand if either is NaN. That is relied on here, where the
/// exponents of two zeros are subtracted.
template <class W>
struct Chances {
  static constexpr W kNever = -std::numeric_limits<W>::infinity();

  Lanes<W> fraction, exponent;

  HWY_INLINE static Chances none() { return {1, kNever}; }

  /// exp(x), for an x below +inf.
  HWY_INLINE static Chances of_log(Lanes<W> x) {
    constexpr W kHigh = sizeof(W) == 4 ? 0.693359375 : kLn2High;
    constexpr W kLow = sizeof(W) == 4 ? -2.12194440e-4 : kLn2Low;
    const Lanes<W> n = hn::Round((x * std::numbers::log2e_v<W>).v);
    // Where x is so large that n is not exact, the rest is noise, and must only stay small.
    const Lanes<W> rest = fma(n, -kLow, fma(n, -kHigh, x));
    const Lanes<W> small = hn::Min(hn::Max(rest.v, Lanes<W>(-1).v), Lanes<W>(1).v);
    return {exp(small), n};
  }

  HWY_INLINE Lanes<W> logarithm() const {
    return fma(exponent, std::numbers::ln2_v<W>, log(fraction));
  }

  /// The probabilities over 2^top, where no exponent is above `top`.
  HWY_INLINE Lanes<W> over(Lanes<W> top) const {
    const Lanes<W> gap = hn::Max((exponent - top).v, Lanes<W>(-kBias).v);
    const Bits field = hn::ShiftLeft<kDigits>((gap + (kRounder + kBias)).template as<U>().v);
    return fraction * field.template as<W>();
  }

  HWY_INLINE Chances operator+(const Chances& other) const {
    const Lanes<W> top = at_least(exponent, other.exponent);
    return {over(top) + other.over(top), top};
  }

  HWY_INLINE Chances operator*(const Chances& other) const {
    return {fraction * other.fraction, exponent + other.exponent};
  }

  /// The same values, with fractions from 1 up to 2.
  HWY_INLINE Chances normalized() const {
    const Bits bits = fraction.template as<U>();
    const Bits field = hn::ShiftRight<kDigits>(bits.v);
    const Bits digits = hn::And(bits.v, Bits((U{1} << kDigits) - 1).v);
    const Lanes<W> power = (field + Lanes<W>(kRounder).template as<U>()).template as<W>();
    return {(digits + Lanes<W>(1).template as<U>()).template as<W>(),
            exponent + (power - (kRounder + kBias))};
  }

  HWY_INLINE static Chances either(Truths<W> condition, const Chances& yes, const Chances& no) {
    return {select(condition, yes.fraction, no.fraction),
            select(condition, yes.exponent, no.exponent)};
  }

 private:
  using U = hwy::MakeUnsigned<W>;
  using Bits = Lanes<U>;
  static constexpr int kDigits = std::numeric_limits<W>::digits - 1;
  static constexpr W kBias = std::numeric_limits<W>::max_exponent - 1;
  /// Adding this to a small whole number leaves that in the low bits.
  static constexpr W kRounder = sizeof(W) == 4 ? 0x1.8p23 : kIntegerRounder;
};

/// Chances in memory: an array of fractions, and `pitch` further on one of exponents.
template <class W>
struct ChanceArray {
  W* data;
  int64_t pitch;

  HWY_INLINE ChanceArray operator+(int64_t offset) const { return {data + offset, pitch}; }

  HWY_INLINE Chances<W> get(Whole at) const { return {load(data, at), load(data + pitch, at)}; }
  HWY_INLINE void set(Whole at, const Chances<W>& chances) const {
    store(data, at, chances.fraction);
    store(data + pitch, at, chances.exponent);
  }

  /// Element i, in all lanes.
  HWY_INLINE Chances<W> one(int64_t i) const { return {data[i], data[pitch + i]}; }
  HWY_INLINE void set_one(int64_t i, bool is_certain) const {
    data[i] = 1;
    data[pitch + i] = is_certain ? 0 : Chances<W>::kNever;
  }
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
