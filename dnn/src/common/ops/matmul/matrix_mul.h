#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/product.h"
#include "tenon/ops/matrix_mul.h"

namespace tenon::detail {

template <>
struct Problem<MatrixMul> : Product {
  using Op = MatrixMul;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

}  // namespace tenon::detail
