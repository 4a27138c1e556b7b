#pragma once

#include "common/math/numbers.h"
#include "common/plans/strided.h"
#include "tenon/ops/elemwise.h"

namespace tenon::detail {

/// The operands that a mode has.
constexpr int arity_of(Elemwise::Mode mode) {
  using enum Elemwise::Mode;
  if (mode == clamp || mode == where || mode == fma) return 3;
  if (mode == leaky_relu_backward || mode == swiglu_backward) return 3;
  const bool unary = mode == identity || mode == logical_not || (mode >= neg && mode <= relu) ||
                     (mode >= reciprocal && mode <= silu);
  return unary ? 1 : 2;
}

// The enum is in groups, by the dtypes that the modes take.
constexpr bool gives_boolean(Elemwise::Mode mode) {
  return mode >= Elemwise::Mode::equal && mode <= Elemwise::Mode::logical_xor;
}
constexpr bool takes_boolean(Elemwise::Mode mode) { return mode < Elemwise::Mode::neg; }
constexpr bool takes_integers(Elemwise::Mode mode) { return mode < Elemwise::Mode::reciprocal; }

inline constexpr size_t kElemwiseModes = enum_names(Elemwise::Mode{}).size();

/// A tensor that broadcasts to the result, or a constant, or nothing.
struct Operand {
  std::optional<ConstTensorND> tensor;
  Scalar constant;

  Operand() = default;
  template <class Void>
  Operand(const BasicTensor<Void>& given) : tensor(given) {}
  Operand(Scalar value) : constant(value) {}
};

/// A job for a backend's elementwise engine: dst = mode(operands).
///
/// Tensors have any layout and any dtype. Each operand is cast to `compute`, and the result to the
/// dtype of `dst`, which may be exactly one of the operands.
struct Mapping {
  Elemwise::Mode mode;
  DType compute;  ///< One that `compute_dtype` gives.
  std::array<Operand, 3> operands;
  TensorND dst;

  /// The offsets of the elements of a tensor, in the order in which `dst` lies in memory.
  Strided walk(const TensorLayout& layout) const {
    Strided space;
    if (layout.is_contiguous() && dst.layout.is_contiguous() &&
        layout.numel() == dst.layout.numel()) {
      space.push(layout.numel(), 1);
      return space;
    }
    const TensorLayout whole = layout.broadcast(dst.layout.shape());
    for (const int64_t axis : dst.layout.axis_order()) {
      space.push(whole.shape()[static_cast<int>(axis)], whole.strides()[static_cast<int>(axis)]);
    }
    return space;
  }
};

}  // namespace tenon::detail
