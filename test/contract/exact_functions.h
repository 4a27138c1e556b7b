#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

#include "common/math/mode_formulas.h"

// The modes of Elemwise that round, in long double, and the errors that docs/accuracy.md promises.

namespace tenon::test::accuracy {

using Mode = Elemwise::Mode;
using Exact = long double;

/// Of one argument. That of a gradient is `b`, and `grad_dst` is 1.
struct Function {
  Mode mode;
  Exact (*exact)(Exact);
  double ulps;
  double floor = 0;  ///< Smaller results are measured in the ULP of this.
  std::optional<Scalar> b{};
  double ulps_in_f64 = ulps;
};

struct BinaryFunction {
  Mode mode;
  Exact (*exact)(Exact, Exact);
  double ulps;
  double floor = 0;
};

inline constexpr Exact kPi = std::numbers::pi_v<Exact>;
inline constexpr Exact kEndless = std::numeric_limits<Exact>::infinity();

inline Exact logistic(Exact x) { return 1 / (1 + std::exp(-x)); }
inline Exact area(Exact x) { return std::erfc(-x / std::numbers::sqrt2_v<Exact>) / 2; }
inline Exact cubic(Exact x) { return std::sqrt(8 / kPi) * (x + 0.044715L * x * x * x); }
inline Exact softplus(Exact x) { return x > 50 ? x : std::log1p(std::exp(x)); }
inline Exact ramp(Exact x) { return x < -3 ? 0 : x > 3 ? 1 : (x + 3) / 6; }

inline Exact erfinv(Exact x) { return detail::scalar::inverse_of_erf(x, 1 - std::abs(x)); }
inline Exact erfcinv(Exact x) { return detail::scalar::inverse_of_erf(1 - x, std::min(x, 2 - x)); }

inline Exact gelu_slope(Exact x) { return area(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * kPi); }

inline Exact gelu_tanh_slope(Exact x) {
  const Exact slope = std::sqrt(8 / kPi) * (1 + 3 * 0.044715L * x * x);
  return logistic(cubic(x)) * (1 + x * slope * logistic(-cubic(x)));
}

inline Exact mish_slope(Exact x) {
  const Exact cosh = std::cosh(softplus(x));
  return std::tanh(softplus(x)) + x * logistic(x) / (cosh * cosh);
}

inline Exact floored_remainder(Exact a, Exact b) {
  const Exact left = std::fmod(a, b);
  return left != 0 && (left < 0) != (b < 0) ? left + b : left;
}

inline Exact floored_quotient(Exact a, Exact b) {
  return b == 0 ? a / b : std::round((a - floored_remainder(a, b)) / b);
}

inline const Function kFunctions[] = {
    {Mode::rsqrt, [](Exact x) { return 1 / std::sqrt(x); }, 1.5},
    {Mode::exp, std::exp, 1.5},
    {Mode::expm1, std::expm1, 2},
    {Mode::exp2, std::exp2, 1.5},
    {Mode::log, std::log, 1.5},
    {Mode::log1p, std::log1p, 1.5},
    {Mode::log2, std::log2, 2},
    {Mode::log10, std::log10, 2},
    {Mode::pow, [](Exact x) { return x * x * x; }, 0.6, 0, 3, 1.5},
    {Mode::pow, [](Exact x) { return std::sqrt(x); }, 0.6, 0, 0.5},
    {Mode::pow, [](Exact x) { return x == 0 ? kEndless : 1 / std::sqrt(x); }, 1.5, 0, -0.5},
    {Mode::pow, [](Exact x) { return std::pow(x, -77.25L); }, 0.6, 0, -77.25},
    {Mode::sin, std::sin, 2.5},
    {Mode::cos, std::cos, 2.5},
    {Mode::tan, std::tan, 3.5},
    {Mode::asin, std::asin, 2},
    {Mode::acos, std::acos, 1.5},
    {Mode::atan, std::atan, 2},
    {Mode::sinh, std::sinh, 2},
    {Mode::cosh, std::cosh, 2},
    {Mode::tanh, std::tanh, 2},
    {Mode::asinh, std::asinh, 2},
    {Mode::acosh, std::acosh, 2.5},
    {Mode::atanh, std::atanh, 2.5},
    {Mode::erf, std::erf, 2.5},
    {Mode::erfc, std::erfc, 3.5},
    {Mode::erfinv, erfinv, 3.5},
    {Mode::erfcinv, erfcinv, 3.5},
    {Mode::sigmoid, logistic, 3},
    {Mode::logsigmoid, [](Exact x) { return -softplus(-x); }, 3},
    {Mode::softplus, softplus, 3},
    {Mode::elu, [](Exact x) { return x > 0 ? x : std::expm1(x); }, 1.5},
    {Mode::hardsigmoid, ramp, 2},
    {Mode::hardswish, [](Exact x) { return x * ramp(x); }, 3},
    {Mode::silu, [](Exact x) { return x * logistic(x); }, 4, 0x1p-118},
    {Mode::mish, [](Exact x) { return x * std::tanh(softplus(x)); }, 5, 0x1p-118},
    {Mode::gelu, [](Exact x) { return x * area(x); }, 8, 0x1p-100},
    {Mode::gelu_tanh, [](Exact x) { return x * logistic(cubic(x)); }, 8, 0x1p-3},
    {Mode::logsigmoid_backward, [](Exact x) { return logistic(-x); }, 3},
    {Mode::softplus_backward, logistic, 3},
    {Mode::elu_backward, [](Exact x) { return x > 0 ? 1 : std::exp(x); }, 1.5},
    {Mode::hardswish_backward, [](Exact x) { return x <= -3  ? 0
                                                    : x >= 3 ? 1
                                                             : (x + 1.5L) / 3; },
     2},
    {Mode::silu_backward, [](Exact x) { return logistic(x) * (1 + x * logistic(-x)); }, 3, 1},
    {Mode::mish_backward, mish_slope, 3, 1},
    {Mode::gelu_backward, gelu_slope, 3, 1},
    {Mode::gelu_tanh_backward, gelu_tanh_slope, 3, 1}};

inline const BinaryFunction kBinaryFunctions[] = {
    {Mode::floor_div, floored_quotient, 0.51},
    {Mode::remainder, floored_remainder, 0.5},
    {Mode::fmod, std::fmod, 0},
    {Mode::pow, std::pow, 0.6},
    {Mode::atan2, std::atan2, 2},
    {Mode::logaddexp, [](Exact a, Exact b) { return std::max(a, b) + softplus(-std::abs(a - b)); },
     2, 1}};

/// Either is NaN only if both are, and an infinity must be what the exact value rounds to.
template <class T>
double ulps_between(T got, Exact exact, double floor) {
  using Limits = std::numeric_limits<T>;
  if (got == static_cast<T>(exact) && !std::isfinite(got)) return 0;
  if (std::isnan(got) && std::isnan(exact)) return 0;
  if (!std::isfinite(got) || !std::isfinite(exact)) return Limits::infinity();
  const int exponent = std::ilogb(std::max<Exact>({std::abs(exact), floor, Limits::min()}));
  return static_cast<double>(std::ldexp(std::abs(got - exact), Limits::digits - 1 - exponent));
}

}  // namespace tenon::test::accuracy
