#include "common/ops/sparse/moe_combine.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

namespace {

/// Checks the inputs of the forward call, and returns the layout of its result.
TensorLayout combined_layout(const InputsOf<MoeCombine>& in) {
  const TensorLayout& src = in.src.layout;
  const TensorLayout& places = in.places.layout;
  require_float("src", src);
  require_rank("src", src, 2);
  require_index_dtype("places", places);
  require_rank("places", places, 2);
  require_like("gates", in.gates, places.shape(), {src.dtype(), wide_dtype(src.dtype())});
  return {{places.shape()[0], src.shape()[1]}, src.dtype()};
}

}  // namespace

auto Problem<MoeCombine>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                 const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  return {combined_layout(in)};
}

Problem<MoeCombine>::Problem(const Op& /*op*/, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
    : Combining(Op::signature.name, in.src.layout, in.places.layout) {}

auto Problem<MoeCombineBackward>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                         const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const TensorLayout dst = combined_layout({in.src, in.places, in.gates});
  require_like("grad_dst", in.grad_dst, dst.shape(), {dst.dtype()});
  require_like("tokens", in.tokens, {src.shape()[0]}, {DType::i32, DType::i64});
  return {{src.shape(), src.dtype()}, {in.gates.layout.shape(), in.gates.layout.dtype()}};
}

Problem<MoeCombineBackward>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                                     const OutputsOf<Op>& /*out*/)
    : Combining(Op::signature.name, in.src.layout, in.places.layout),
      token_rule(IndexRule::of_positions(Op::signature.name, "tokens", in.tokens.layout, "grad_dst",
                                         in.grad_dst.layout)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::MoeCombine>;
template struct tenon::detail::Defined<tenon::MoeCombineBackward>;
