#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/sparse/csr.h"
#include "tenon/ops/csr_sampled_mat_mul.h"

namespace tenon::detail {

template <>
struct Problem<CsrSampledMatMul> : Csr {
  using Op = CsrSampledMatMul;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  DType dtype;
  int64_t heads, dim;
};

}  // namespace tenon::detail
