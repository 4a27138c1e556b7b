#pragma once

#include "common/kernel.h"
#include "common/selection/ranking.h"
#include "tenon/ops/argmax.h"

namespace tenon::detail {

template <class Op>
concept AnyArgmax = is_one_of<Op, Argmax, Argmin>;

template <AnyArgmax Op>
struct Problem<Op> : Ranking {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  int axis;
};

}  // namespace tenon::detail
