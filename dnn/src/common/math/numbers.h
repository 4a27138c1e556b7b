#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "common/math/arithmetic.h"
#include "tenon/parameters.h"

// Scalar arithmetic on elements, for CPU and GPU kernels alike.

namespace tenon::detail {

/// A boolean in memory. It may be any byte, which a bool cannot hold.
struct Flag {
  uint8_t byte;
};

/// As visit_dtype, with Flag for boolean.
template <class F>
decltype(auto) visit_element(DType dtype, F&& f) {
  return visit_dtype(
      dtype, [&]<class T>(T) { return f(std::conditional_t<std::is_same_v<T, bool>, Flag, T>{}); });
}

/// Calls `f(T{})` for a float dtype.
template <class F>
decltype(auto) visit_float(DType dtype, F&& f) {
  switch (dtype) {
    case DType::f16: return f(float16{});
    case DType::bf16: return f(bfloat16{});
    case DType::f32: return f(float{});
    case DType::f64: return f(double{});
    case DType::boolean:
    case DType::u8:
    case DType::i8:
    case DType::i16:
    case DType::i32:
    case DType::i64: break;
  }
  throw_unhandled_dtype();
}

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// The type in which elements of T are computed: f32 for 16-bit floats, and 0 or 1 for flags.
template <class T>
using Wide =
    std::conditional_t<kIsHalf<T>, float, std::conditional_t<std::is_same_v<T, Flag>, uint8_t, T>>;
constexpr DType wide_dtype(DType dtype) { return is_half(dtype) ? DType::f32 : dtype; }

/// Calls `f(W{})` with the type in which a float dtype is computed.
template <class F>
decltype(auto) visit_wide(DType dtype, F&& f) {
  return dtype == DType::f64 ? f(double{}) : f(float{});
}

/// Calls `f(T{})` for a float dtype, of which it is known that it is computed as W.
template <class W, class F>
void visit_float_computed_as(DType dtype, F&& f) {
  visit_float(dtype, [&]<class T>(T element) {
    if constexpr (std::is_same_v<Wide<T>, W>) f(element);
  });
}

template <class To, class From>
TENON_HOST_DEVICE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

template <class T>
TENON_HOST_DEVICE Wide<T> widen(T element) {
  if constexpr (std::is_same_v<T, Flag>) {
    return element.byte != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    return same_bits<float>(uint32_t{element.bits} << 16);
#ifdef __CUDA_ARCH__
  } else if constexpr (std::is_same_v<T, float16>) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(element.bits));
    return value;
#endif
  } else {
    return static_cast<Wide<T>>(element);
  }
}

/// Rounds to nearest even.
template <class T>
TENON_HOST_DEVICE T narrow(Wide<T> value) {
  if constexpr (std::is_same_v<T, bfloat16>) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return same_bits<T>(bits);
#else
    const auto bits = same_bits<uint32_t>(value);
    const uint32_t rounded = std::isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return same_bits<T>(static_cast<uint16_t>(rounded >> 16));
#endif
#ifdef __CUDA_ARCH__
  } else if constexpr (std::is_same_v<T, float16>) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return same_bits<T>(bits);
#endif
  } else {
    return T{value};
  }
}

/// The dtype in which the elementwise and reduction engines compute on elements of `dtype`.
constexpr DType compute_dtype(DType dtype) {
  return is_float(dtype) ? wide_dtype(dtype) : dtype == DType::i64 ? dtype : DType::i32;
}

/// Calls `f(W{})` for one of those.
template <class F>
decltype(auto) visit_compute(DType dtype, F&& f) {
  switch (dtype) {
    case DType::i32: return f(int32_t{});
    case DType::i64: return f(int64_t{});
    case DType::f32: return f(float{});
    case DType::f64: return f(double{});
    case DType::boolean:
    case DType::u8:
    case DType::i8:
    case DType::i16:
    case DType::f16:
    case DType::bf16: break;
  }
  throw_unhandled_dtype();
}

/// Converts an element as Relayout does: floats round once, integers wrap, and float to integer
/// saturates, with NaN giving 0.
template <class To, class From>
TENON_HOST_DEVICE To cast(From element) {
  using W = Wide<From>;
  W value = widen(element);
  if constexpr (std::is_same_v<To, Flag>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (kIsHalf<To> && std::is_same_v<W, float>) {
    return narrow<To>(value);
  } else if constexpr (kIsHalf<To>) {
    if constexpr (std::is_same_v<W, int64_t>) {
      // Beyond a double, keep just the fact that some low bit is set, so that it rounds only once.
      constexpr int64_t kLow = 0xfff;
      const bool inexact = (value > (int64_t{1} << 52) || value < -(int64_t{1} << 52));
      if (inexact && (value & kLow) != 0) value = (value & ~kLow) | (kLow + 1) / 2;
    }
    return To(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<W>) {
    using Limits = std::numeric_limits<To>;
    if (value <= static_cast<W>(Limits::min())) return Limits::min();
    if (value >= static_cast<W>(Limits::max())) return Limits::max();
    return std::isnan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): an i8 is a number.
  }
}

template <class To>
TENON_HOST_DEVICE To cast(Scalar value) {
  return value.is_integer() ? cast<To>(value.integer()) : cast<To>(value.real());
}

/// Folds `b` into `a`, which came first. Integers wrap; max and min keep NaN, and `a` on a tie.
template <class T>
TENON_HOST_DEVICE T combine(Reduction reduction, T a, T b) {
  using Unsigned = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  using Ring = std::conditional_t<std::is_integral_v<T>, Unsigned, T>;
  bool is_nan = false;
  if constexpr (std::is_floating_point_v<T>) is_nan = std::isnan(b);
  switch (reduction) {
    case Reduction::none: return b;
    case Reduction::mul: return static_cast<T>(static_cast<Ring>(a) * static_cast<Ring>(b));
    case Reduction::max: return b > a || is_nan ? b : a;
    case Reduction::min: return b < a || is_nan ? b : a;
    default: return static_cast<T>(static_cast<Ring>(a) + static_cast<Ring>(b));
  }
}

/// The `a` for which `combine` gives `b`. For sums that is -0.0, since 0.0 + -0.0 is 0.0.
template <class T>
TENON_HOST_DEVICE constexpr T neutral(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  switch (reduction) {
    case Reduction::mul: return 1;
    case Reduction::max: return Limits::has_infinity ? static_cast<T>(-kHighest) : Limits::min();
    case Reduction::min: return kHighest;
    default: return static_cast<T>(-0.0);
  }
}

}  // namespace tenon::detail
