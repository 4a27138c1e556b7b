#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/pooling_shape.h"

namespace tenon::detail {

inline constexpr Packing<Pooling, PoolingBackward> kPoolingPacking{
    .images = {"src", "grad_src", "dst", "grad_dst", "index"}};

template <>
struct Problem<Pooling> : PoolingShape {
  using Op = Pooling;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<PoolingBackward> : PoolingShape {
  using Op = PoolingBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

}  // namespace tenon::detail
