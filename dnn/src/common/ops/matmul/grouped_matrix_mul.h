#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/matrix.h"
#include "common/plans/segments.h"
#include "tenon/ops/grouped_matrix_mul.h"

namespace tenon::detail {

/// A grouped product in either direction. Each group's weight is [depth, columns].
struct Grouping {
  Grouping(const char* op, const ConstTensorND& a, const ConstTensorND& offsets,
           const TensorLayout& weights)
      : groups(offsets, a.layout.shape()[0]),
        rule(groups.rule(op, "offsets", "a")),
        depth(weights.shape()[1]),
        columns(weights.shape()[2]),
        dtype(a.layout.dtype()) {}

  Segments groups;
  IndexRule rule;
  int64_t depth, columns;
  DType dtype;
};

/// A tensor with a matrix for each group, or none. If it has rank 2, each matrix is one row.
template <class Void>
class GroupMatrices {
 public:
  explicit GroupMatrices(const std::optional<BasicTensor<Void>>& tensor) {
    if (!tensor) return;
    first_ = first_matrix(*tensor);
    stride_ = tensor->layout.strides()[0];
  }

  TENON_HOST_DEVICE BasicMatrix<Void> operator[](int64_t group) const {
    BasicMatrix<Void> matrix = first_;
    matrix.origin = group * stride_;
    return matrix;
  }

 private:
  BasicMatrix<Void> first_;
  int64_t stride_ = 0;
};

template <>
struct Problem<GroupedMatrixMul> : Grouping {
  using Op = GroupedMatrixMul;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<GroupedMatrixMulBackwardWeight> : Grouping {
  using Op = GroupedMatrixMulBackwardWeight;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  bool with_bias;
};

}  // namespace tenon::detail
