#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/mapping.h"
#include "tenon/ops/fill.h"

namespace tenon::detail {

template <>
struct Problem<Fill> {
  using Op = Fill;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  uint64_t bits = 0;  ///< An element of dst, in the low bytes.
};

/// For backends whose repacking step can read the host's memory.
void fill_by_repacking(const Call<Fill>& call);

template <>
struct Problem<Arange> {
  using Op = Arange;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& /*op*/, const InputsOf<Op>& /*in*/, const OutputsOf<Op>& /*out*/) {}
};

}  // namespace tenon::detail
