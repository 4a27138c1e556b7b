#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/folding.h"
#include "tenon/ops/count_nonzero.h"

namespace tenon::detail {

template <>
struct Problem<CountNonZero> : Folding {
  using Op = CountNonZero;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

}  // namespace tenon::detail
