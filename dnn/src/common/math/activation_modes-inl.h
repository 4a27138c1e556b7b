// The activations of Elemwise and their gradients. This is a part of mode_formulas-inl.h, which a
// GPU also compiles alone, on its approximate instructions. What other operators use too, such as
// `sigmoid` and `gated`, is in formulas-inl.h.

template <class V>
TENON_FORMULA V between(V x, V low, V high) {
  return at_most(at_least(x, low), high);
}

/// The gradient of `between`.
template <class V>
TENON_FORMULA V between_backward(V grad, V x, V low, V high) {
  return select(x <= low || high <= x, V(0), grad);
}

/// How far softplus(x) lies above relu(x).
template <class V>
TENON_FORMULA V softplus_excess(V x) {
  return log1p_of_odds(exp(negate(abs(x))));
}

template <class V>
TENON_FORMULA V softplus(V x, V beta) {
  return select(V(0) < x * beta, x, V(0)) + softplus_excess(x * beta) / beta;
}

template <class V>
TENON_FORMULA V hardsigmoid(V x) {
  return between(x + V(3), V(0), V(6)) * V(1.0 / 6);
}

template <class V>
TENON_FORMULA V hardswish_backward(V grad, V x) {
  return select(x <= V(-3), V(0), select(V(3) <= x, grad, grad * ((x + V(1.5)) * V(1.0 / 3))));
}

/// Mish's gate is tanh(softplus(x)). With e = exp(x) and n = e (e + 2), that is n / (n + 2).
template <class V>
struct MishGate {
  V x, e, n;

  /// From 21 on the gate is 1, even in f64. Up to there, n^2 is finite in f32.
  TENON_FORMULA explicit MishGate(V given)
      : x(between(given, V(-kSaturated), V(21))), e(exp(x)), n(e * (e + V(2))) {}

  TENON_FORMULA V value() const { return divide(n, n + V(2)); }

  /// Of x times the gate.
  TENON_FORMULA V slope() const {
    const V below = n + V(2);
    return divide(fma(n, below, V(4) * x * e * (e + V(1))), below * below);
  }
};

template <Elemwise::Mode kMode, class V>
TENON_FORMULA auto evaluate_activation(V a, [[maybe_unused]] V b) {
  using Mode = Elemwise::Mode;
  if constexpr (kMode == Mode::leaky_relu) return select(V(0) < a, a, a * b);
  if constexpr (kMode == Mode::elu) return select(V(0) < a, a, b * expm1(a));
  if constexpr (kMode == Mode::hardtanh) return between(a, V(-1), V(1));
  if constexpr (kMode == Mode::relu6) return between(a, V(0), V(6));
  if constexpr (kMode == Mode::hardsigmoid) return hardsigmoid(a);
  if constexpr (kMode == Mode::hardswish) return gated(a, hardsigmoid(a));
  if constexpr (kMode == Mode::sigmoid) return sigmoid(a);
  if constexpr (kMode == Mode::logsigmoid) return at_most(a, V(0)) - softplus_excess(a);
  if constexpr (kMode == Mode::softplus) return softplus(a, b);
  if constexpr (kMode == Mode::gelu) return gated(a, normal_cdf(a));
  if constexpr (kMode == Mode::gelu_tanh) return gelu_tanh(a);
  if constexpr (kMode == Mode::silu) return gated(a, sigmoid(a));
  if constexpr (kMode == Mode::mish) return gated(a, MishGate<V>(a).value());
  if constexpr (kMode == Mode::swiglu) return gated(a, sigmoid(a)) * b;
  if constexpr (kMode == Mode::geglu) return gated(a, normal_cdf(a)) * b;
}

template <Elemwise::Mode kMode, class V>
TENON_FORMULA auto evaluate_gradient(V grad, V b, [[maybe_unused]] V c) {
  using Mode = Elemwise::Mode;
  if constexpr (kMode == Mode::relu_backward) return relu_backward(grad, b);
  if constexpr (kMode == Mode::leaky_relu_backward) return select(V(0) < b, grad, grad * c);
  if constexpr (kMode == Mode::elu_backward) return select(V(0) < b, grad, grad * c * exp(b));
  if constexpr (kMode == Mode::hardtanh_backward) return between_backward(grad, b, V(-1), V(1));
  if constexpr (kMode == Mode::relu6_backward) return between_backward(grad, b, V(0), V(6));
  if constexpr (kMode == Mode::hardsigmoid_backward)
    return between_backward(grad * V(1.0 / 6), b, V(-3), V(3));
  if constexpr (kMode == Mode::hardswish_backward) return hardswish_backward(grad, b);
  if constexpr (kMode == Mode::sigmoid_backward) return grad * b * (V(1) - b);
  if constexpr (kMode == Mode::logsigmoid_backward) return grad * sigmoid(negate(b));
  if constexpr (kMode == Mode::softplus_backward) return grad * sigmoid(b * c);
  if constexpr (kMode == Mode::tanh_backward) return grad * (V(1) - b) * (V(1) + b);
  if constexpr (kMode == Mode::gelu_backward) return grad * gelu_slope(b);
  if constexpr (kMode == Mode::gelu_tanh_backward) return grad * gelu_tanh_slope(b);
  if constexpr (kMode == Mode::silu_backward) return grad * silu_slope(b);
  if constexpr (kMode == Mode::mish_backward) return grad * MishGate<V>(b).slope();
  if constexpr (kMode == Mode::swiglu_backward) return grad * c * silu_slope(b);
  if constexpr (kMode == Mode::geglu_backward) return grad * c * gelu_slope(b);
}
