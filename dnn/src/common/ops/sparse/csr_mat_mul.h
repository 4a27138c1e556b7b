#pragma once

#include "common/dispatch/kernel.h"
#include "common/math/numbers.h"
#include "common/ops/sparse/csr.h"
#include "tenon/ops/csr_mat_mul.h"

namespace tenon::detail {

template <>
struct Problem<CsrMatMul> : Csr {
  using Op = CsrMatMul;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  DType dtype, index_dtype;
  int64_t width;  ///< The columns of dense and dst, over all heads.
  int64_t heads;  ///< How many values each entry has.
  bool transpose, mean, has_values;
};

}  // namespace tenon::detail
