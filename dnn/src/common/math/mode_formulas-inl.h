// The formula of each mode of Elemwise, written once for any V, and included as formulas-inl.h is.
//
// Each kind of mode has a table, of which a mode compiles only its own line. A mode without a line
// would return nothing, which `evaluate` does not accept. The tables need the primitives of
// formulas-inl.h, and these:
//
//   floor, ceil, rint, trunc, fmod, expm1, tan and C's other functions; erfinv, erfcinv
//   with_sign_of(size, sign)    C's copysign
//   residual(a, quotient, b)    a - quotient * b, rounded only once
//   log1p_of_odds(x)            log1p(x) for x from 0 to 1
//   shift_left, shift_right     for any count, and the operators ~, &, | and ^

#include "common/math/activation_modes-inl.h"
#include "common/math/exact_modes-inl.h"

template <class V>
TENON_FORMULA V log_add_exp(V a, V b) {
  // Equal infinities have no difference to take.
  return at_least(a, b) + log1p_of_odds(exp(select(a == b, V(0), negate(abs(a - b)))));
}

/// It starts from the nearer end, so that both ends are exact.
template <class V>
TENON_FORMULA V interpolate(V from, V to, V weight) {
  const auto is_near_start = abs(weight) < V(0.5);
  return fma(select(is_near_start, weight, weight - V(1)), to - from,
             select(is_near_start, from, to));
}

template <Elemwise::Mode kMode, class V>
TENON_FORMULA auto evaluate_function(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  using Mode = Elemwise::Mode;
  if constexpr (kMode == Mode::copysign) return with_sign_of(a, b);
  if constexpr (kMode == Mode::lerp) return interpolate(a, b, c);
  if constexpr (kMode == Mode::reciprocal) return V(1) / a;
  if constexpr (kMode == Mode::sqrt) return sqrt(a);
  if constexpr (kMode == Mode::rsqrt) return V(1) / sqrt(a);
  if constexpr (kMode == Mode::exp) return exp(a);
  if constexpr (kMode == Mode::expm1) return expm1(a);
  if constexpr (kMode == Mode::exp2) return exp2(a);
  if constexpr (kMode == Mode::log) return log(a);
  if constexpr (kMode == Mode::log1p) return log1p(a);
  if constexpr (kMode == Mode::log2) return log2(a);
  if constexpr (kMode == Mode::log10) return log10(a);
  if constexpr (kMode == Mode::logaddexp) return log_add_exp(a, b);
  if constexpr (kMode == Mode::sin) return sin(a);
  if constexpr (kMode == Mode::cos) return cos(a);
  if constexpr (kMode == Mode::tan) return tan(a);
  if constexpr (kMode == Mode::asin) return asin(a);
  if constexpr (kMode == Mode::acos) return acos(a);
  if constexpr (kMode == Mode::atan) return atan(a);
  if constexpr (kMode == Mode::atan2) return atan2(a, b);
  if constexpr (kMode == Mode::sinh) return sinh(a);
  if constexpr (kMode == Mode::cosh) return cosh(a);
  if constexpr (kMode == Mode::tanh) return tanh(a);
  if constexpr (kMode == Mode::asinh) return asinh(a);
  if constexpr (kMode == Mode::acosh) return acosh(a);
  if constexpr (kMode == Mode::atanh) return atanh(a);
  if constexpr (kMode == Mode::erf) return erf(a);
  if constexpr (kMode == Mode::erfc) return erfc(a);
  if constexpr (kMode == Mode::erfinv) return erfinv(a);
  if constexpr (kMode == Mode::erfcinv) return erfcinv(a);
}

/// The result of a mode, for a V in which it `is_computed_in`.
template <Elemwise::Mode kMode, class V>
TENON_FORMULA V evaluate(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  constexpr ModeKind kKind = kind_of(kMode);
  if constexpr (kKind == ModeKind::choice) return evaluate_choice<kMode>(a, b, c);
  if constexpr (kKind == ModeKind::test) return select(evaluate_test<kMode>(a, b), V(1), V(0));
  if constexpr (kKind == ModeKind::arithmetic) return evaluate_arithmetic<kMode>(a, b, c);
  if constexpr (kKind == ModeKind::rounding) return evaluate_rounding<kMode>(a);
  if constexpr (!takes_floats(kMode)) return evaluate_bits<kMode>(a, b);
  if constexpr (kKind == ModeKind::function) return evaluate_function<kMode>(a, b, c);
  if constexpr (kKind == ModeKind::activation) return evaluate_activation<kMode>(a, b);
  if constexpr (kKind == ModeKind::gradient) return evaluate_gradient<kMode>(a, b, c);
}
