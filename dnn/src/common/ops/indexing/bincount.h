#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/scattering.h"
#include "tenon/ops/bincount.h"

namespace tenon::detail {

/// With weights, it is a scatter into zeros.
template <>
struct Problem<Bincount> : Scattering {
  static OutputsOf<Bincount, TensorLayout> deduce(const Bincount& op, const InputsOf<Bincount>& in,
                                                  const HintsOf<Bincount>& hints);
  Problem(const Bincount& op, const InputsOf<Bincount>& in, const OutputsOf<Bincount>& out);

  int64_t bins;
  bool weighted;
};

}  // namespace tenon::detail
