#pragma once

#include <cmath>
#include <utility>

#include "common/math/coefficients.h"
#include "common/math/numbers.h"
#include "tenon/ops/elemwise.h"
#include "tenon/ops/reduce.h"

/// Marks a function of formulas-inl.h.
#define TENON_FORMULA [[gnu::always_inline]] TENON_HOST_DEVICE inline

// The formulas on plain numbers, for the reference and for GPU threads.

namespace tenon::detail::scalar {

using std::cos;
using std::erf;
using std::exp;
using std::log;
using std::sin;
using std::sqrt;
using std::tanh;

template <class V>
using Element = V;

template <class V>
TENON_FORMULA V select(bool condition, V yes, V no) {
  return condition ? yes : no;
}

template <class V>
TENON_FORMULA bool is_nan(V x) {
  return std::is_floating_point_v<V> && std::isnan(static_cast<double>(x));
}
TENON_FORMULA bool is_nan(float x) { return std::isnan(x); }

template <class V>
TENON_FORMULA V at_least(V x, V bound) {
  return x < bound ? bound : x;
}

template <class V>
TENON_FORMULA V at_most(V x, V bound) {
  return x > bound ? bound : x;
}

template <class V>
TENON_FORMULA V add(V a, V b) {
  return combine(Reduction::add, a, b);
}

template <class V>
TENON_FORMULA V multiply(V a, V b) {
  return combine(Reduction::mul, a, b);
}

template <class V>
TENON_FORMULA V negate(V x) {
  return multiply(x, V(-1));
}

template <class V>
TENON_FORMULA V abs(V x) {
  if constexpr (std::is_integral_v<V>) {
    return x < 0 ? negate(x) : x;
  } else {
    return std::fabs(x);
  }
}

template <class V>
TENON_FORMULA V fma(V a, V b, V c) {
  if constexpr (std::is_integral_v<V>) {
    return add(multiply(a, b), c);
  } else {
    return std::fma(a, b, c);
  }
}

template <class V>
TENON_FORMULA V divide(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return b == 0                              ? 0
           : std::is_signed_v<V> && b == V(-1) ? negate(a)
                                               : a / b;  // The lowest over -1 would trap.
  } else {
    return a / b;
  }
}

template <class V>
TENON_FORMULA V pow(V base, V exponent) {
  if constexpr (std::is_integral_v<V>) {
    if (std::cmp_less(exponent, 0) && base != 1 && base != V(-1)) return 0;
    V result = 1;
    for (auto bits = static_cast<std::make_unsigned_t<V>>(exponent); bits != 0; bits /= 2) {
      if (bits % 2 != 0) result = multiply(result, base);
      base = multiply(base, base);
    }
    return result;
  } else {
    return std::pow(base, exponent);
  }
}

template <class V>
TENON_FORMULA V decay(V x) {
  return exp(x);
}

template <class V>
TENON_FORMULA V gaussian(V x) {
  return exp(V(-0.5) * x * x);
}

template <class V>
TENON_FORMULA V normal_cdf(V x) {
  return V(0.5) * std::erfc(x * V(-0.70710678118654752));
}

#include "common/math/formulas-inl.h"

}  // namespace tenon::detail::scalar
