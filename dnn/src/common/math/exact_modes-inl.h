// The modes of Elemwise that integers have: choices, tests, arithmetic, rounding and bits. This is
// a part of mode_formulas-inl.h.

template <Elemwise::Mode kMode, class V>
TENON_FORMULA auto evaluate_choice(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  using Mode = Elemwise::Mode;
  if constexpr (kMode == Mode::identity) return a;
  if constexpr (kMode == Mode::min) return minimum(a, b);
  if constexpr (kMode == Mode::max) return maximum(a, b);
  if constexpr (kMode == Mode::clamp) return minimum(maximum(a, b), c);
  if constexpr (kMode == Mode::where) return select(a == V(0), c, b);
}

template <class V>
TENON_FORMULA auto is_infinite(V x) {
  if constexpr (std::is_integral_v<Element<V>>) {
    return is_nan(x);  // An integer is neither.
  } else {
    return abs(x) == V(std::numeric_limits<Element<V>>::infinity());
  }
}

template <Elemwise::Mode kMode, class V>
TENON_FORMULA auto evaluate_test(V a, [[maybe_unused]] V b) {
  using Mode = Elemwise::Mode;
  [[maybe_unused]] const V no(0);
  if constexpr (kMode == Mode::equal) return a == b;
  if constexpr (kMode == Mode::not_equal) return !(a == b);
  if constexpr (kMode == Mode::less) return a < b;
  if constexpr (kMode == Mode::less_equal) return a <= b;
  if constexpr (kMode == Mode::greater) return b < a;
  if constexpr (kMode == Mode::greater_equal) return b <= a;
  if constexpr (kMode == Mode::logical_not) return a == no;
  if constexpr (kMode == Mode::logical_and) return !(a == no || b == no);
  if constexpr (kMode == Mode::logical_or) return !(a == no && b == no);
  if constexpr (kMode == Mode::logical_xor) return (a == no || b == no) && !(a == no && b == no);
  if constexpr (kMode == Mode::isnan) return is_nan(a);
  if constexpr (kMode == Mode::isinf) return is_infinite(a);
}

template <class V>
TENON_FORMULA V signum(V x) {
  return select(V(0) < x, V(1), select(x < V(0), negate(V(1)), V(0)));
}

/// Zeros and NaN have no sign here.
template <class V>
TENON_FORMULA auto have_opposite_signs(V a, V b) {
  return (a < V(0) && V(0) < b) || (V(0) < a && b < V(0));
}

/// The quotient as it is computed may be one too large: integers truncate, and floats may round up
/// to a whole number. What is left of `a` then has the wrong sign.
template <class V>
TENON_FORMULA V floored_quotient(V a, V b) {
  V quotient = divide(a, b);
  if constexpr (std::is_floating_point_v<Element<V>>) {
    // As in NumPy and PyTorch, an infinity has no floored quotient, other than by zero.
    quotient = select(is_infinite(a) && !(b == V(0)), a * V(0), floor(quotient));
  }
  const V left = select(quotient == V(0), a, residual(a, quotient, b));
  return select(have_opposite_signs(left, b), add(quotient, V(-1)), quotient);
}

template <class V>
TENON_FORMULA V truncated_remainder(V a, V b) {
  if constexpr (std::is_integral_v<Element<V>>) {
    return select(b == V(0), V(0), residual(a, divide(a, b), b));
  } else {
    return fmod(a, b);
  }
}

template <class V>
TENON_FORMULA V floored_remainder(V a, V b) {
  const V left = truncated_remainder(a, b);
  return select(have_opposite_signs(left, b), add(left, b), left);
}

template <Elemwise::Mode kMode, class V>
TENON_FORMULA auto evaluate_arithmetic(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  using Mode = Elemwise::Mode;
  if constexpr (kMode == Mode::neg) return negate(a);
  if constexpr (kMode == Mode::abs) return abs(a);
  if constexpr (kMode == Mode::relu) return relu(a);
  if constexpr (kMode == Mode::sign) return signum(a);
  if constexpr (kMode == Mode::add) return add(a, b);
  if constexpr (kMode == Mode::sub) return add(a, negate(b));
  if constexpr (kMode == Mode::mul) return multiply(a, b);
  if constexpr (kMode == Mode::div) return divide(a, b);
  if constexpr (kMode == Mode::floor_div) return floored_quotient(a, b);
  if constexpr (kMode == Mode::remainder) return floored_remainder(a, b);
  if constexpr (kMode == Mode::fmod) return truncated_remainder(a, b);
  if constexpr (kMode == Mode::pow) return pow(a, b);
  if constexpr (kMode == Mode::fma) return fma(a, b, c);
}

/// Adding a whole half would carry the number just below a half up to 1.
template <class V>
TENON_FORMULA V round_away(V x) {
  constexpr auto kUnderHalf = (2 - std::numeric_limits<Element<V>>::epsilon()) / 4;
  return trunc(x + with_sign_of(V(kUnderHalf), x));
}

template <Elemwise::Mode kMode, class V>
TENON_FORMULA auto evaluate_rounding(V a) {
  using Mode = Elemwise::Mode;
  if constexpr (kMode == Mode::floor) return floor(a);
  if constexpr (kMode == Mode::ceil) return ceil(a);
  if constexpr (kMode == Mode::round) return rint(a);
  if constexpr (kMode == Mode::round_away) return round_away(a);
  if constexpr (kMode == Mode::trunc) return trunc(a);
}

template <Elemwise::Mode kMode, class V>
TENON_FORMULA auto evaluate_bits(V a, [[maybe_unused]] V b) {
  using Mode = Elemwise::Mode;
  if constexpr (kMode == Mode::bitwise_not) return ~a;
  if constexpr (kMode == Mode::bitwise_and) return a & b;
  if constexpr (kMode == Mode::bitwise_or) return a | b;
  if constexpr (kMode == Mode::bitwise_xor) return a ^ b;
  if constexpr (kMode == Mode::shift_left) return shift_left(a, b);
  if constexpr (kMode == Mode::shift_right) return shift_right(a, b);
}
