#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/ranking.h"
#include "tenon/ops/unique.h"

namespace tenon::detail {

/// All of src is one line.
template <>
struct Problem<Unique> : Ranking {
  static OutputsOf<Unique, TensorLayout> deduce(const Unique& op, const InputsOf<Unique>& in,
                                                const HintsOf<Unique>& hints);
  Problem(const Unique& op, const InputsOf<Unique>& in, const OutputsOf<Unique>& out);
};

}  // namespace tenon::detail
