#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/reducing.h"

namespace tenon::detail {

template <>
struct Problem<Reduce> : Reducing {
  using Op = Reduce;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

inline constexpr Packing<Reduce> kReducePacking{.dense = {"src"}, .alike = {"dst", "addend"}};

template <>
struct Problem<ReduceBackward> {
  using Op = ReduceBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  Reduce::Mode mode;
  AxisSet axes;
  TensorLayout src;
  TensorLayout grad_dst;  ///< With the reduced axes kept, so that it broadcasts to `src`.
};

}  // namespace tenon::detail
