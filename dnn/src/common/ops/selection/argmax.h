#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/ranking.h"
#include "tenon/ops/argmax.h"

namespace tenon::detail {

template <class Op>
concept AnyArgmax = is_one_of<Op, Argmax, Argmin>;

template <class Op>
struct ArgmaxProblem : Ranking {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  ArgmaxProblem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  int axis;
  bool has_only_axis_moved;
};

template <AnyArgmax Op>
struct Problem<Op> : ArgmaxProblem<Op> {
  using ArgmaxProblem<Op>::ArgmaxProblem;
};

}  // namespace tenon::detail
