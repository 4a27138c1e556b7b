#pragma once

#include "common/indexing/lookup.h"
#include "common/kernel.h"
#include "tenon/ops/gather_nd.h"

namespace tenon::detail {

template <>
struct Problem<GatherND> : Lookup {
  static OutputsOf<GatherND, TensorLayout> deduce(const GatherND& op, const InputsOf<GatherND>& in,
                                                  const HintsOf<GatherND>& hints);
  Problem(const GatherND& op, const InputsOf<GatherND>& in, const OutputsOf<GatherND>& out);
};

}  // namespace tenon::detail
