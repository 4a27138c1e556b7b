#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/scattering.h"
#include "tenon/ops/indexing_one_hot.h"

namespace tenon::detail {

template <>
struct Problem<IndexingOneHot> : Lookup {
  using Op = IndexingOneHot;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

/// The table is `dst`, and each pick is a batch of its own.
template <>
struct Problem<IndexingSetOneHot> : Scattering {
  using Op = IndexingSetOneHot;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

}  // namespace tenon::detail
