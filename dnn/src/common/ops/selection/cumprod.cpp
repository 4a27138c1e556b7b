#include "common/ops/selection/cumprod.h"

#include "common/dispatch/define.h"

namespace tenon::detail {

auto Problem<Cumprod>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  return {deduce_dst(in.src.layout, op.axis, hints.dst.dtype)};
}

Problem<Cumprod>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Scanning(op, in.src.layout, out.dst.layout.dtype()) {}

auto Problem<CumprodBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                      const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  require_float("src", src);
  require_like("grad_dst", in.grad_dst, src.shape(), {src.dtype(), wide_dtype(src.dtype())});
  return {deduce_dst(src, op.axis, src.dtype())};
}

Problem<CumprodBackward>::Problem(const Op& op, const InputsOf<Op>& in,
                                  const OutputsOf<Op>& /*out*/)
    : Scanning(op, in.src.layout, in.src.layout.dtype()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Cumprod>;
template struct tenon::detail::Defined<tenon::CumprodBackward>;
