#pragma once

#include "common/math/modes.h"
#include "common/math/numbers.h"
#include "common/plans/strided.h"
#include "tenon/detail/function_ref.h"

namespace tenon::detail {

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

  /// Calls `f(piece)` for jobs of at most `most` elements each, which together do this one.
  void for_each_piece(int64_t most, FunctionRef<void(const Mapping&)> f) const;
};

class Device;

/// A backend's elementwise engine.
using MapEngine = void (*)(const Device&, const Mapping&);

}  // namespace tenon::detail
