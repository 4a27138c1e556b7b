#pragma once

#include "common/core/plan_cache.h"
#include "common/plans/contraction.h"

// MatrixMul as kernels see it. A Product is the problem after broadcasting, simplified to as few
// and as large matrices as its strides allow. Its depth is the extent that is summed over. A
// ProductForm restates that within the limits of a BLAS, for a vendor's library.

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

/// A batch of matrix products, in which left, right and output have the same leading axes.
///
/// If `right` is one matrix for the whole batch, and the strides allow, the batch has been merged
/// into the rows, which makes one tall product. If the output is column-major and there is no bias,
/// the problem has been replaced with its transpose, right^T left^T, whose output is row-major.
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
  /// `operands` is the dtype in which the vendor gets both factors, and `of_result` that of its
  /// result. By default that is the narrowest with which the output is rounded only once, and then
  /// a bias that is strided, or narrower than the result, is copied so that the vendor can add it.
  ProductForm(const Product& product, DType operands, std::optional<DType> of_result = {});

  PlanKey key() const {
    return PlanKey("product", left, right, result, whole.adds_bias, whole.adds_addend);
  }

  VendorLayouts whole;  ///< The same memory, with the axes of the problem.
  TensorLayout left, right, result;
};

}  // namespace tenon::detail
