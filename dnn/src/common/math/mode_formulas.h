#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "common/math/formulas.h"
#include "common/math/modes.h"

// The modes of Elemwise on plain numbers, for the reference and for GPU threads.

namespace tenon::detail::scalar {

using std::acos;
using std::acosh;
using std::asin;
using std::asinh;
using std::atan;
using std::atan2;
using std::atanh;
using std::ceil;
using std::cosh;
using std::erfc;
using std::exp2;
using std::expm1;
using std::floor;
using std::fmod;
using std::log10;
using std::log1p;
using std::log2;
using std::rint;
using std::sinh;
using std::tan;
using std::trunc;

template <class V>
TENON_FORMULA V with_sign_of(V size, V sign) {
  return std::copysign(size, sign);
}

template <class V>
TENON_FORMULA V residual(V a, V quotient, V b) {
  return fma(negate(quotient), b, a);
}

template <class V>
TENON_FORMULA V log1p_of_odds(V x) {
  return log1p(x);
}

template <class V>
TENON_FORMULA V shift_left(V x, V count) {
  using Bits = std::make_unsigned_t<V>;
  return static_cast<Bits>(count) < 8 * sizeof(V) ? static_cast<V>(static_cast<Bits>(x) << count)
                                                  : 0;
}

template <class V>
TENON_FORMULA V shift_right(V x, V count) {
  using Bits = std::make_unsigned_t<V>;
  return x >> at_most<Bits>(count, 8 * sizeof(V) - 1);
}

/// The y with erf(y) = x, where `rest` is 1 - |x|. The smaller of |x| and `rest` must be exact. The
/// C library has no such function, so this is Newton's method, in the tail on log(erfc(y)).
inline long double inverse_of_erf(long double x, long double rest) {
  if (!(rest > 0)) return x * (rest == 0 ? HUGE_VALL : std::numeric_limits<double>::quiet_NaN());
  const bool is_tail = rest < 0.5;
  long double y = is_tail ? std::sqrt(-std::log(rest)) : std::abs(x);
  for (int i = 0; i < 8; ++i) {
    const long double slope = 2 * std::numbers::inv_sqrtpi_v<long double> * std::exp(-y * y);
    const long double now = is_tail ? std::erfc(y) : std::erf(y);
    const long double step = (is_tail ? now * std::log(now / rest) : std::abs(x) - now) / slope;
    y += step;
    if (std::abs(step) <= 0x1p-34 * y) break;
  }
  return std::copysign(y, x);
}

#ifdef __CUDA_ARCH__
TENON_FORMULA float erfinv(float x) { return ::erfinvf(x); }
TENON_FORMULA double erfinv(double x) { return ::erfinv(x); }
TENON_FORMULA float erfcinv(float x) { return ::erfcinvf(x); }
TENON_FORMULA double erfcinv(double x) { return ::erfcinv(x); }
#else
template <class V>
TENON_FORMULA V erfinv(V x) {
  return static_cast<V>(inverse_of_erf(x, 1 - abs(x)));
}

template <class V>
TENON_FORMULA V erfcinv(V x) {
  return static_cast<V>(inverse_of_erf(1 - x, at_most(x, 2 - x)));
}
#endif

#include "common/math/mode_formulas-inl.h"

/// For a mode that is known only when the program runs.
template <class V>
V evaluate(Elemwise::Mode mode, V a, V b, V c) {
  V result{};
  visit_mode(mode, [&]<class Known>(Known) {
    if constexpr (is_computed_in<V>(Known::value)) result = evaluate<Known::value>(a, b, c);
  });
  return result;
}

}  // namespace tenon::detail::scalar
