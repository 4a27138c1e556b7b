#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/gather_form.h"

namespace tenon::detail {

template <class Op>
concept AnyGather = is_one_of<Op, GatherND, Gather, GatherElements>;

template <AnyGather Op>
struct Problem<Op> : Lookup {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& /*hints*/) {
    const TensorLayout& src = in.src.layout;
    const Shape shape = gathered_shape(op, {"src", src}, in.index.layout, "dst");
    if constexpr (std::is_same_v<Op, GatherElements>) return {src.dense_like(shape, src.dtype())};
    return {{shape, src.dtype()}};
  }

  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : Lookup(make_lookup(Op::signature.name, op, {"src", in.src.layout}, in.index.layout)) {}
};

}  // namespace tenon::detail
