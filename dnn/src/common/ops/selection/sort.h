#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/ranking.h"
#include "tenon/ops/sort.h"

namespace tenon::detail {

template <class Op>
concept AnySort = is_one_of<Op, Sort, TopK>;

template <class Op>
struct SortProblem : Ranking {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  SortProblem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  int axis;
};

template <AnySort Op>
struct Problem<Op> : SortProblem<Op> {
  using SortProblem<Op>::SortProblem;
};

}  // namespace tenon::detail
