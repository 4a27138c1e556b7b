// The arithmetic of the training operators, written once for any V: a number, or a vector of them.
//
// common/math/formulas.h and x86/simd/math.h each include this in their own namespace, which is how
// it comes to be compiled for an instruction set. They first define Element<V> and these
// primitives:
//
//   select, is_nan, abs, sqrt, exp, log, pow, sin, cos, erf, tanh
//   add, multiply, negate, divide, fma    which on integers wrap and never trap
//   at_least, at_most                     which keep a NaN in their first argument
//   decay(x)                              exp(x) for x <= 0, where a denormal may become 0
//   gaussian(x), normal_cdf(x)            exp(-x^2 / 2), and the area under the normal curve

template <class V>
TENON_FORMULA V maximum(V a, V b) {
  return select(is_nan(b), b, at_least(a, b));
}

template <class V>
TENON_FORMULA V minimum(V a, V b) {
  return select(is_nan(b), b, at_most(a, b));
}

template <class V>
TENON_FORMULA V relu(V x) {
  return at_least(x, V(0));
}

template <class V>
TENON_FORMULA V relu_backward(V grad, V x) {
  return select(x <= V(0), V(0), grad);
}

template <class V>
TENON_FORMULA V sigmoid(V x) {
  const V e = exp(negate(abs(x)));
  return divide(select(x < V(0), e, V(1)), V(1) + e);
}

/// Every gate is exactly 0 or 1 out here. Stopping there keeps infinity from meeting a zero.
inline constexpr double kSaturated = 1000;

template <class V>
TENON_FORMULA V saturate(V x) {
  return at_most(at_least(x, V(-kSaturated)), V(kSaturated));
}

/// x * gate, for a gate that vanishes at -inf.
template <class V>
TENON_FORMULA V gated(V x, V gate) {
  return at_least(x, V(-kSaturated)) * gate;
}

/// The slope of x * sigmoid(u), where `x_du` is x times the slope of u.
template <class V>
TENON_FORMULA V gated_slope(V u, V x_du) {
  const V e = exp(negate(abs(u)));
  const V larger = divide(V(1), V(1) + e);
  const V smaller = e * larger;
  return select(u < V(0), smaller, larger) + x_du * smaller * larger;
}

template <class V>
TENON_FORMULA V silu_slope(V x) {
  return gated_slope(x, saturate(x));
}

template <class V>
TENON_FORMULA V gelu_slope(V x) {
  return normal_cdf(x) + saturate(x) * gaussian(x) * V(0.39894228040143268);
}

/// (1 + tanh(y)) / 2 is sigmoid(2 y), and for GELU, 2 y = x (kGeluLinear + kGeluCubic x^2).
inline constexpr double kGeluLinear = 1.5957691216057308;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

template <class V>
TENON_FORMULA V gelu_tanh(V x) {
  return gated(x, sigmoid(x * (V(kGeluLinear) + V(kGeluCubic) * x * x)));
}

template <class V>
TENON_FORMULA V gelu_tanh_slope(V given) {
  const V x = saturate(given);
  return gated_slope(x * (V(kGeluLinear) + V(kGeluCubic) * x * x),
                     x * (V(kGeluLinear) + V(3 * kGeluCubic) * x * x));
}

/// A reduction of some elements. The mean is folded as the sum.
template <Reduce::Mode kMode, class V>
struct Fold {
  using Mode = Reduce::Mode;
  V value;

  TENON_FORMULA static Fold of_nothing() {
    using W = Element<V>;
    return {V(kMode == Mode::max                             ? neutral<W>(Reduction::max)
              : kMode == Mode::min                           ? neutral<W>(Reduction::min)
              : kMode == Mode::product || kMode == Mode::all ? W(1)
                                                             : W(0))};
  }

  TENON_FORMULA static Fold of(V x) {
    if constexpr (kMode == Mode::any || kMode == Mode::all) x = select(x == V(0), V(0), V(1));
    return {kMode == Mode::sum_of_squares ? multiply(x, x) : x};
  }

  TENON_FORMULA void merge(Fold other) {
    switch (kMode) {
      case Mode::product: value = multiply(value, other.value); break;
      case Mode::max: value = maximum(value, other.value); break;
      case Mode::min: value = minimum(value, other.value); break;
      case Mode::any: value = at_least(value, other.value); break;
      case Mode::all: value = at_most(value, other.value); break;
      default: value = add(value, other.value);
    }
  }

  TENON_FORMULA V result() const { return value; }
};

/// The sum of the exponentials is scale * exp(value), where `value` is the largest element.
template <class V>
struct Fold<Reduce::Mode::log_sum_exp, V> {
  V value, scale{};

  TENON_FORMULA static Fold of_nothing() { return {V(neutral<Element<V>>(Reduction::max)), V(0)}; }
  TENON_FORMULA static Fold of(V x) { return {x, V(1)}; }

  TENON_FORMULA void merge(Fold other) {
    // Equal infinities have no difference to take. A NaN ends up in the scale.
    const V ratio = select(value == other.value, V(1), decay(negate(abs(value - other.value))));
    scale = select(value < other.value, scale * ratio + other.scale, other.scale * ratio + scale);
    value = at_least(value, other.value);
  }

  TENON_FORMULA V result() const { return value + log(scale); }
};

/// BinaryCrossEntropy of one logit. `of_yes` and `of_no` are the factors of its two terms.
template <class V>
struct BinaryTerms {
  V x, of_yes, of_no;
  V odds = exp(negate(abs(x)));  ///< Of the less likely answer.

  TENON_FORMULA V loss() const {
    // log(1 + odds), corrected for the rounding of that sum.
    const V sum = V(1) + odds;
    const V shared = log(sum) + (odds - (sum - V(1))) / sum;
    const V factor = select(x < V(0), of_yes, of_no);
    return (of_yes + of_no) * shared + select(factor == V(0), V(0), factor * abs(x));
  }

  TENON_FORMULA V slope() const {
    return select(x < V(0), of_no * odds - of_yes, of_no - of_yes * odds) / (V(1) + odds);
  }
};

/// One step of Sgd. Without momentum, `m` is 0.
template <class V>
TENON_FORMULA void sgd_step(const Coefficients<Element<V>>& k, V grad, V& w, V& m) {
  V g = grad * V(k.grad_scale);
  if (k.weight_decay != 0) g = g + V(k.weight_decay) * w;
  m = V(k.beta1) * m + g;
  w = w - V(k.step_size) * (k.nesterov ? g + V(k.beta1) * m : m);
}

/// Advances AdamW's state, and returns what is to be taken from the weight.
template <class V>
TENON_FORMULA V adamw_update(const Coefficients<Element<V>>& k, V grad, V w, V& m, V& v) {
  const V g = grad * V(k.grad_scale);
  m = V(k.beta1) * m + V(k.rest1) * g;
  v = V(k.beta2) * v + V(k.rest2) * g * g;
  return V(k.weight_decay) * w + V(k.step_size) * m / (sqrt(v) * V(k.unbias) + V(k.eps));
}

template <class V>
TENON_FORMULA void adamw_step(const Coefficients<Element<V>>& k, V grad, V& w, V& m, V& v) {
  w = w - adamw_update(k, grad, w, m, v);
}

/// One step of Adagrad, for a scaled gradient whose square is already in `v`.
template <class V>
TENON_FORMULA void adagrad_step(const Coefficients<Element<V>>& k, V g, V& w, V v) {
  w = w - V(k.step_size) * g / (sqrt(v) + V(k.eps));
}
