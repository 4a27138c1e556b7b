#include "common/ops/normalization/softmax.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

TensorLayout deduce_lines(int axis, const char* name, const TensorLayout& layout) {
  resolve_axis(axis, name, layout);
  require_float(name, layout);
  return layout.dense_like(layout.shape(), layout.dtype());
}

}  // namespace

SoftmaxShape::SoftmaxShape(int given_axis, bool logarithm, const char* name,
                           const TensorLayout& layout)
    : axis(resolve_axis(given_axis, name, layout)),
      lines(Lines::in_memory(layout, axis)),
      log(logarithm),
      dtype(layout.dtype()) {}

auto Problem<Softmax>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  return {deduce_lines(op.axis, "src", in.src.layout)};
}

auto Problem<SoftmaxBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                      const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout grad_src = deduce_lines(op.axis, "dst", in.dst.layout);
  require_like("grad_dst", in.grad_dst, grad_src.shape(), {grad_src.dtype()});
  return {grad_src};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Softmax>;
template struct tenon::detail::Defined<tenon::SoftmaxBackward>;
