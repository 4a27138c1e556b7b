#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "common/math/numbers.h"
#include "cuda/device/primitives.cuh"

// A probability that cannot underflow, for CtcLoss. common/ops/loss/ctc_loss.h says why.

namespace tenon::detail::cuda {

/// fraction * 2^exponent. The exponent is a whole number, or -inf. `Chance{}` is 0.
///
/// fmax and fmin ignore a NaN. That is relied on here, where the exponents of two zeros are
/// subtracted.
template <class W>
struct alignas(2 * sizeof(W)) Chance {
  static constexpr W kNever = -std::numeric_limits<W>::infinity();

  W fraction = 1, exponent = kNever;

  __device__ static Chance certain() { return {1, 0}; }

  /// exp(x), for an x below +inf.
  __device__ static Chance of_log(W x) {
    constexpr W kHigh = std::numbers::ln2_v<W>;
    constexpr W kLow = sizeof(W) == 4 ? -1.904654299957768e-9 : 2.3190468138462996e-17;
    const W n = std::rint(x * std::numbers::log2e_v<W>);
    // Where x is so large that n is not exact, the rest is noise, and must only stay small.
    const W rest = std::fma(n, -kLow, std::fma(n, -kHigh, x));
    return {std::exp(std::fmin(std::fmax(rest, W{-1}), W{1})), n};
  }

  template <class Result = W>
  __device__ Result logarithm() const {
    return exponent * std::numbers::ln2_v<Result> + std::log(Result{fraction});
  }

  /// The probability over 2^top, where the exponent is not above `top`.
  __device__ W over(W top) const {
    const W gap = std::fmax(exponent - top, -kBias);
    return fraction * same_bits<W>(same_bits<Bits>(gap + (kRounder + kBias)) << kDigits);
  }

  __device__ Chance operator+(Chance other) const {
    const W top = std::fmax(exponent, other.exponent);
    return {over(top) + other.over(top), top};
  }

  __device__ Chance operator*(Chance other) const {
    return {fraction * other.fraction, exponent + other.exponent};
  }

  /// It is a summary for teams.cuh.
  __device__ void merge(Chance other) { *this = *this + other; }

  /// The same value, with a fraction from 1 up to 2.
  __device__ Chance normalized() const {
    const auto bits = same_bits<Bits>(fraction);
    const W power = same_bits<W>((bits >> kDigits) + same_bits<Bits>(W{kRounder}));
    return {same_bits<W>((bits & ((Bits{1} << kDigits) - 1)) | same_bits<Bits>(W{1})),
            exponent + (power - (kRounder + kBias))};
  }

 private:
  using Bits = std::conditional_t<sizeof(W) == 4, uint32_t, uint64_t>;
  static constexpr int kDigits = std::numeric_limits<W>::digits - 1;
  static constexpr W kBias = std::numeric_limits<W>::max_exponent - 1;
  /// Adding this to a small whole number leaves that in the low bits.
  static constexpr W kRounder = sizeof(W) == 4 ? 0x1.8p23 : 0x1.8p52;
};

}  // namespace tenon::detail::cuda
