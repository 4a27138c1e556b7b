#pragma once

#include <algorithm>
#include <cmath>

#include "common/dispatch/rules.h"
#include "common/math/numbers.h"
#include "common/plans/lines.h"

// What Cumsum and Cumprod share. To scan a line is to combine each of its elements with all those
// before it.
//
// Threads scan stretches of a line apart, and join them by their summaries. A summary S stands for
// a stretch: `S{}` for an empty one, and `followed_by(a, b)` for two in a row. `value_of` gives its
// result. The summary of a sum is a plain number, and a product has a RunningProduct.

namespace tenon::detail {

/// A scan between dense tensors that have one order of axes.
struct Scanning {
  template <class Op>
  Scanning(const Op& op, const TensorLayout& src, DType its_dst_dtype)
      : axis(resolve_axis(op.axis, "src", src)),
        lines(Lines::in_memory(src, axis)),
        src_dtype(src.dtype()),
        dst_dtype(its_dst_dtype),
        exclusive(op.exclusive),
        reverse(op.reverse) {}

  static TensorLayout deduce_dst(const TensorLayout& src, int axis, std::optional<DType> wanted) {
    resolve_axis(axis, "src", src);
    const DType own = src.dtype() == DType::boolean ? DType::i64 : src.dtype();
    const DType dtype = wanted.value_or(own);
    const bool widens = is_float(dtype) == is_float(own) && size_of(dtype) >= 4 &&
                        size_of(dtype) > src.element_size();
    require(dtype == own || widens, "dst cannot be {} for src {}: it must be {}, or a wider {}",
            dtype, src, own, is_float(own) ? "f32 or f64" : "i32 or i64");
    return src.dense_like(src.shape(), dtype);
  }

  /// Calls `f(W{})` with the type in which dst is computed. Integers are unsigned, so they wrap.
  template <class F>
  void visit_number(F&& f) const {
    if (is_float(dst_dtype)) return dst_dtype == DType::f64 ? f(double{}) : f(float{});
    dst_dtype == DType::i64 ? f(uint64_t{}) : f(uint32_t{});
  }

  int axis;
  Lines lines;
  DType src_dtype, dst_dtype;
  bool exclusive, reverse;
};

/// An f32 sum stops growing once it is 2^24 times its terms, and drifts long before. So a kernel
/// only sums short pieces of a line in f32, each from zero, and adds up their totals in this type.
template <class S>
using Total = std::conditional_t<std::is_same_v<S, float>, double, S>;

/// Calls `f(T{})` with the element type of `dtype`, among those that can be scanned in W.
template <class W, class F>
TENON_HOST_DEVICE void visit_scanned(DType dtype, F&& f) {
  if constexpr (std::is_floating_point_v<W>) {
    if (dtype == DType::f16) return f(float16{});
    if (dtype == DType::bf16) return f(bfloat16{});
    if (dtype == DType::f32) return f(float{});
    if constexpr (sizeof(W) == 8) f(double{});
  } else {
    if (dtype == DType::boolean) return f(Flag{});
    if (dtype == DType::u8) return f(uint8_t{});
    if (dtype == DType::i8) return f(int8_t{});
    if (dtype == DType::i16) return f(int16_t{});
    if (dtype == DType::i32) return f(int32_t{});
    if constexpr (sizeof(W) == 8) f(int64_t{});
  }
}

template <class W>
requires std::is_arithmetic_v<W> TENON_HOST_DEVICE W followed_by(W earlier, W later) {
  return earlier + later;
}

template <class W>
requires std::is_arithmetic_v<W> TENON_HOST_DEVICE W value_of(W sum) { return sum; }

/// The product of some floats, as fraction * 2^exponent. That of a stretch can be far out of range
/// although no result is, as when the stretch follows a zero. This form has no such limit.
template <class W, bool = std::is_floating_point_v<W>>
struct RunningProduct {
  W fraction = 0.5;  ///< Its size is from 1/2 up to 1, unless it is 0, infinite or NaN.
  W exponent = 1;

  RunningProduct() = default;
  TENON_HOST_DEVICE explicit RunningProduct(W x) {
    int power = 0;
    fraction = std::frexp(x, &power);
    exponent = static_cast<W>(power);
  }

  friend TENON_HOST_DEVICE RunningProduct followed_by(RunningProduct a, RunningProduct b) {
    a.fraction *= b.fraction;
    a.exponent += b.exponent;
    if (std::fabs(a.fraction) < W{0.5}) {
      a.fraction *= 2;
      a.exponent -= 1;
    }
    return a;
  }

  friend TENON_HOST_DEVICE W value_of(RunningProduct product) {
    return std::ldexp(product.fraction,
                      static_cast<int>(std::clamp<W>(product.exponent, -2048, 2048)));
  }
};

/// The product of some integers.
template <class W>
struct RunningProduct<W, false> {
  W value = 1;

  RunningProduct() = default;
  TENON_HOST_DEVICE explicit RunningProduct(W x) : value(x) {}

  friend TENON_HOST_DEVICE RunningProduct followed_by(RunningProduct a, RunningProduct b) {
    return RunningProduct(a.value * b.value);
  }
  friend TENON_HOST_DEVICE W value_of(RunningProduct product) { return product.value; }
};

}  // namespace tenon::detail
