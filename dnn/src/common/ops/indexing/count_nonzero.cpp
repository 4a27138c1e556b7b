#include "common/ops/indexing/count_nonzero.h"

#include "common/dispatch/define.h"

namespace tenon::detail {

auto Problem<CountNonZero>::deduce(const Op& op, const InputsOf<Op>& in,
                                   const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  return {deduce_dst(src, resolve_axes(op.axes, "src", src), op.keepdims, DType::i64)};
}

Problem<CountNonZero>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Folding(in.src.layout, resolve_axes(op.axes, "src", in.src.layout), out.dst.layout) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CountNonZero>;
