#include "common/ops/loss/linear_cross_entropy.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/plans/contraction.h"

namespace tenon::detail {

auto Problem<LinearCrossEntropy>::deduce(const Op& op, const InputsOf<Op>& in,
                                         const HintsOf<Op>& hints) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const TensorLayout& weight = in.weight.layout;
  require_within("label_smoothing", op.label_smoothing, 0, 1);
  require_float("src", src);
  require_rank("src", src, 2);
  require_rank("weight", weight, 2);
  require_like("weight", in.weight, src.shape().with(0, weight.shape()[0]), {src.dtype()});
  require_like("labels", in.labels, {src.shape()[0]}, {DType::i32, DType::i64});
  require_countable({src.shape()[0], weight.shape()[0]});
  require(src.shape()[1] > 0, "src {} must have a dim of at least 1", src);
  OutputsOf<Op, TensorLayout> out{
      {op.reduction == LossReduction::none ? in.labels.layout.shape() : Shape(),
       wide_dtype(src.dtype())}};
  require_like("grad_loss", in.grad_loss, out.loss.shape(), {DType::f32, DType::f64});
  if (hints.grad_src) out.grad_src = TensorLayout(src.shape(), src.dtype());
  if (hints.grad_weight)
    out.grad_weight = TensorLayout(
        weight.shape(), output_dtype(src.dtype(), std::nullopt, hints.grad_weight->dtype));
  return out;
}

Problem<LinearCrossEntropy>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : rows(in.src.layout.shape()[0]),
      classes(in.weight.layout.shape()[0]),
      rule{.op = Op::signature.name,
           .name = "labels",
           .shape = {rows},
           .kind = IndexRule::Kind::labels,
           .limit = classes,
           .ignored = op.ignore_index},
      param(op),
      inputs(in),
      outputs(out) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::LinearCrossEntropy>;
