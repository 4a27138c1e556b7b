#pragma once

#include "common/core/plan_cache.h"
#include "common/dispatch/kernel.h"
#include "common/plans/contraction.h"
#include "tenon/ops/matrix_mul.h"

namespace tenon::detail {

/// left, right and output have the same leading axes. Where `right` is one matrix for all of them,
/// they have become rows if the strides allow. A column-major output has been transposed.
template <>
struct Problem<MatrixMul> : Contraction {
  using Op = MatrixMul;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  /// The offsets of a tensor's matrices.
  static Strided batches_of(const TensorLayout& layout);

  int64_t batch = 1, rows, columns, depth;
};

/// A product that is not empty, as a BLAS takes it: three tensors of [batch, rows, columns].
///
/// In each, one of the last two strides is 1, the other is no less than the extent inside it, and
/// the first is not negative. The result is row-major.
struct ProductForm {
  /// With the operands in `operands`. If `result` is empty, it has the narrowest dtype that will
  /// do.
  ProductForm(const Problem<MatrixMul>& product, DType operands,
              std::optional<DType> of_result = {});

  PlanKey key() const {
    return PlanKey("product", left, right, result, whole.adds_bias, whole.adds_addend);
  }

  VendorLayouts whole;  ///< The same memory, with the axes of the problem.
  TensorLayout left, right, result;
};

}  // namespace tenon::detail
