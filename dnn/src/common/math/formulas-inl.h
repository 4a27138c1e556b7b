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

/// A mode that every dtype, or every number, has. A truth is 0 or 1.
template <class M, class V>
TENON_FORMULA V evaluate_exact(M mode, V a, V b, V c) {
  using enum Elemwise::Mode;
  const V no(0);
  const V yes(1);
  switch (mode) {
    case min: return minimum(a, b);
    case max: return maximum(a, b);
    case clamp: return minimum(maximum(a, b), c);
    case where: return select(a == no, c, b);
    case equal: return select(a == b, yes, no);
    case not_equal: return select(a == b, no, yes);
    case less: return select(a < b, yes, no);
    case less_equal: return select(a <= b, yes, no);
    case greater: return select(b < a, yes, no);
    case greater_equal: return select(b <= a, yes, no);
    case logical_not: return select(a == no, yes, no);
    case logical_and: return select(a == no || b == no, no, yes);
    case logical_or: return select(a == no && b == no, no, yes);
    case logical_xor: return select(a == no, select(b == no, no, yes), select(b == no, yes, no));
    default: return a;
  }
}

template <class M, class V>
TENON_FORMULA V evaluate_arithmetic(M mode, V a, V b, V c) {
  using Mode = Elemwise::Mode;
  switch (mode) {
    case Mode::neg: return negate(a);
    case Mode::abs: return abs(a);
    case Mode::relu: return relu(a);
    case Mode::add: return add(a, b);
    case Mode::sub: return add(a, negate(b));
    case Mode::mul: return multiply(a, b);
    case Mode::div: return divide(a, b);
    case Mode::pow: return pow(a, b);
    case Mode::fma: return fma(a, b, c);
    default: return evaluate_exact(mode, a, b, c);
  }
}

/// Elemwise. `mode` is its Mode, or an integral_constant, which compiles only that mode's code.
template <class M, class V>
TENON_FORMULA V evaluate(M mode, V a, V b, V c) {
  using Mode = Elemwise::Mode;
  if constexpr (std::is_floating_point_v<Element<V>>) {
    switch (mode) {
      case Mode::reciprocal: return V(1) / a;
      case Mode::sqrt: return sqrt(a);
      case Mode::rsqrt: return V(1) / sqrt(a);
      case Mode::exp: return exp(a);
      case Mode::log: return log(a);
      case Mode::sin: return sin(a);
      case Mode::cos: return cos(a);
      case Mode::erf: return erf(a);
      case Mode::tanh: return tanh(a);
      case Mode::sigmoid: return sigmoid(a);
      case Mode::gelu: return gated(a, normal_cdf(a));
      case Mode::gelu_tanh: return gelu_tanh(a);
      case Mode::silu: return gated(a, sigmoid(a));
      case Mode::leaky_relu: return select(V(0) < a, a, a * b);
      case Mode::swiglu: return gated(a, sigmoid(a)) * b;
      case Mode::relu_backward: return relu_backward(a, b);
      case Mode::leaky_relu_backward: return select(V(0) < b, a, a * c);
      case Mode::sigmoid_backward: return a * b * (V(1) - b);
      case Mode::tanh_backward: return a * (V(1) - b) * (V(1) + b);
      case Mode::gelu_backward: return a * gelu_slope(b);
      case Mode::gelu_tanh_backward: return a * gelu_tanh_slope(b);
      case Mode::silu_backward: return a * silu_slope(b);
      case Mode::swiglu_backward: return a * c * silu_slope(b);
      // The modes that integers have too are named, so that a new mode cannot be forgotten.
      // clang-format off
      case Mode::identity: case Mode::min: case Mode::max: case Mode::clamp: case Mode::where:
      case Mode::equal: case Mode::not_equal: case Mode::less: case Mode::less_equal:
      case Mode::greater: case Mode::greater_equal: case Mode::logical_not: case Mode::logical_and:
      case Mode::logical_or: case Mode::logical_xor: case Mode::neg: case Mode::abs:
      case Mode::relu: case Mode::add: case Mode::sub: case Mode::mul: case Mode::div:
      case Mode::pow: case Mode::fma: break;
        // clang-format on
    }
  }
  return evaluate_arithmetic(mode, a, b, c);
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
