#pragma once

#include "common/dispatch/kernel.h"
#include "common/math/numbers.h"
#include "common/plans/lines.h"
#include "tenon/ops/cumsum.h"

namespace tenon::detail {

template <>
struct Problem<Cumsum> {
  static OutputsOf<Cumsum, TensorLayout> deduce(const Cumsum& op, const InputsOf<Cumsum>& in,
                                                const HintsOf<Cumsum>& hints);
  Problem(const Cumsum& op, const InputsOf<Cumsum>& in, const OutputsOf<Cumsum>& out);

  int axis;
  Lines lines;
  DType src_dtype, dst_dtype;

  /// Calls `f(Sum{})` with the type that sums are kept in. Integers are unsigned, so they wrap.
  template <class F>
  void visit_sum(F&& f) const {
    if (is_float(dst_dtype)) return dst_dtype == DType::f64 ? f(double{}) : f(float{});
    dst_dtype == DType::i64 ? f(uint64_t{}) : f(uint32_t{});
  }
};

/// An f32 sum stops growing once it is 2^24 times its terms, and drifts long before. So a kernel
/// only sums short pieces of a line in Sum, each from zero, and adds up their totals in this type.
template <class Sum>
using Total = std::conditional_t<std::is_same_v<Sum, float>, double, Sum>;

/// Calls `f(T{})` with the element type of `dtype`, among those that sum in Sum.
template <class Sum, class F>
TENON_HOST_DEVICE void visit_summand(DType dtype, F&& f) {
  if constexpr (std::is_floating_point_v<Sum>) {
    if (dtype == DType::f16) return f(float16{});
    if (dtype == DType::bf16) return f(bfloat16{});
    if (dtype == DType::f32) return f(float{});
    if constexpr (sizeof(Sum) == 8) f(double{});
  } else {
    if (dtype == DType::boolean) return f(Flag{});
    if (dtype == DType::u8) return f(uint8_t{});
    if (dtype == DType::i8) return f(int8_t{});
    if (dtype == DType::i16) return f(int16_t{});
    if (dtype == DType::i32) return f(int32_t{});
    if constexpr (sizeof(Sum) == 8) f(int64_t{});
  }
}

}  // namespace tenon::detail
