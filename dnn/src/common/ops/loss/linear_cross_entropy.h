#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/index_rule.h"
#include "tenon/ops/linear_cross_entropy.h"

namespace tenon::detail {

template <>
struct Problem<LinearCrossEntropy> {
  using Op = LinearCrossEntropy;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  int64_t rows, classes;
  IndexRule rule;
  // The kernels plan other calls from these.
  const Op& param;
  const InputsOf<Op>& inputs;
  const OutputsOf<Op>& outputs;
};

}  // namespace tenon::detail
