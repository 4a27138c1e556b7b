#pragma once

#include "common/core/plan_cache.h"
#include "common/plans/contraction.h"

namespace tenon::detail {

// The last two axes of a tensor are the rows and columns of its matrices.

inline Shape with_matrix(const Shape& leading, int64_t rows, int64_t columns) {
  Shape shape = leading;
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

inline Shape leading_axes(const Shape& shape) { return Shape(shape.first(shape.size() - 2)); }
inline int64_t rows_of(const TensorLayout& layout) { return layout.shape()[layout.rank() - 2]; }
inline int64_t columns_of(const TensorLayout& layout) { return layout.shape().back(); }

/// A batch of matrix products. left, right and output have the same leading axes. Where `right` is
/// one matrix for all of them, they have become rows if the strides allow. A column-major output
/// has been transposed.
struct Product : Contraction {
  /// From checked tensors, whose leading axes need only broadcast.
  explicit Product(const Contraction& tensors);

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
  ProductForm(const Product& product, DType operands, std::optional<DType> of_result = {});

  PlanKey key() const {
    return PlanKey("product", left, right, result, whole.adds_bias, whole.adds_addend);
  }

  VendorLayouts whole;  ///< The same memory, with the axes of the problem.
  TensorLayout left, right, result;
};

}  // namespace tenon::detail
