#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/selection/scanning.h"
#include "tenon/ops/cumsum.h"

namespace tenon::detail {

template <>
struct Problem<Cumsum> : Scanning {
  static OutputsOf<Cumsum, TensorLayout> deduce(const Cumsum& op, const InputsOf<Cumsum>& in,
                                                const HintsOf<Cumsum>& hints);
  Problem(const Cumsum& op, const InputsOf<Cumsum>& in, const OutputsOf<Cumsum>& out);
};

}  // namespace tenon::detail
