// Arithmetic that gives the same bits on every backend. It is written once for any V, a number or a
// vector, and included as common/math/formulas-inl.h is.
//
// A test of rejection compares two floats. If two backends differed in the last bit of either, they
// would now and then disagree on a whole element. Only +, -, *, / and the square root are rounded
// alike everywhere, and only if no compiler fuses a product with a sum. So Strict has just those,
// and the logarithm, the exponential and the sine are built from them here, to a few ULPs.
//
// The including file defines these first:
//
//   namespace base       where `select`, `sqrt`, `at_least` and the like are for a V
//   V unfused_product(V, V)
//   V round_down(V)
//   V exponent_of(V)     floor(log2(x)), for a positive, normal x
//   V two_to(V)          for a whole exponent whose power is normal
//   bool any(truths)

template <class V>
struct Strict {
  using Number = base::Element<V>;
  using Truth = decltype(V() < V());
  V v;

  Strict() = default;
  TENON_FORMULA Strict(double number) : v(static_cast<Number>(number)) {}
  TENON_FORMULA static Strict of(V value) {
    Strict x;
    x.v = value;
    return x;
  }

  TENON_FORMULA Strict operator+(Strict other) const { return of(v + other.v); }
  TENON_FORMULA Strict operator-(Strict other) const { return of(v - other.v); }
  TENON_FORMULA Strict operator*(Strict other) const { return of(unfused_product(v, other.v)); }
  TENON_FORMULA Strict operator/(Strict other) const { return of(v / other.v); }

  TENON_FORMULA Truth operator<(Strict other) const { return v < other.v; }
  TENON_FORMULA Truth operator<=(Strict other) const { return v <= other.v; }
  TENON_FORMULA Truth operator>(Strict other) const { return other.v < v; }
  TENON_FORMULA Truth operator>=(Strict other) const { return other.v <= v; }

  /// This where `holds`, and `otherwise` elsewhere.
  TENON_FORMULA Strict where(Truth holds, Strict otherwise) const {
    return of(base::select(holds, v, otherwise.v));
  }
  TENON_FORMULA Strict at_least(Strict bound) const { return of(base::at_least(v, bound.v)); }
  TENON_FORMULA Strict at_most(Strict bound) const { return of(base::at_most(v, bound.v)); }
  TENON_FORMULA Strict abs() const { return of(base::abs(v)); }
  TENON_FORMULA Strict sqrt() const { return of(base::sqrt(v)); }
  TENON_FORMULA Strict floor() const { return of(round_down(v)); }
};

/// first + second x + ..., two terms at a time, which halves the chain of operations that wait.
template <class R, class... Rest>
TENON_FORMULA R series(R x, double first, double second, Rest... rest) {
  const R pair = x * second + first;
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else {
    return series(x, rest...) * (x * x) + pair;
  }
}

/// log(a / b), for positive numbers with a normal quotient. It stays accurate as a approaches b.
///
/// With c = b 2^n within a factor sqrt(2) of a, it is n ln 2 + 2 atanh((a - c) / (a + c)).
template <class V, class R = Strict<V>>
TENON_FORMULA R log_of_ratio(Strict<V> a, std::type_identity_t<R> b) {
  const R n = R::of(exponent_of((a / b * std::numbers::sqrt2).v));
  const R c = R::of(b.v * two_to(n.v));  // It is exact, so it may be fused.
  const R s = (a - c) / (a + c);
  if constexpr (std::is_same_v<typename R::Number, float>) {
    return n * std::numbers::ln2 + s * series(s * s, 2, 2. / 3, 2. / 5, 2. / 7);
  } else {
    return n * std::numbers::ln2 + s * series(s * s, 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11,
                                              2. / 13, 2. / 15, 2. / 17, 2. / 19);
  }
}

template <class V>
TENON_FORMULA Strict<V> log(Strict<V> x) {
  return log_of_ratio(x, 1);
}

/// In f64. A result that would be denormal is 0.
template <class V, class R = Strict<V>>
TENON_FORMULA R exp(Strict<V> x) {
  constexpr double kFrom = -708, kTo = 709;
  const R bounded = x.at_least(kFrom).at_most(kTo);
  const R n = (bounded * std::numbers::log2e + 0.5).floor();
  const R r = bounded - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;  // ln 2, in two parts.
  const R fraction =
      series(r, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
             1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  return (fraction * R::of(two_to(n.v)))
      .where(x >= kFrom, 0)
      .where(x <= kTo, std::numeric_limits<double>::infinity());
}

/// In f64, for x within pi / 2 of 0.
template <class V>
TENON_FORMULA Strict<V> sin(Strict<V> x) {
  return x * series(x * x, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                    1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000,
                    -1. / 121645100408832000.);
}
