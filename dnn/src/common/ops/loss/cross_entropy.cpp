#include "common/ops/loss/cross_entropy.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/math/numbers.h"

namespace tenon::detail {

OutputsOf<CrossEntropy, TensorLayout> Classification::deduce_outputs(
    const CrossEntropy& op, const InputsOf<CrossEntropy>& in, bool with_gradient) {
  const TensorLayout& logits = in.logits.layout;
  const int axis = resolve_axis(op.axis, "logits", logits);
  const Shape shape = logits.shape().without(axis);
  require_within("label_smoothing", op.label_smoothing, 0, 1);
  require_float("logits", logits);
  if (in.labels.layout.rank() == logits.rank() && is_float(in.labels.layout.dtype())) {
    require_like("labels", in.labels, logits.shape(), {logits.dtype()});
  } else {
    require_like("labels", in.labels, shape, {DType::i32, DType::i64});
  }
  require_like("weight", in.weight, {logits.shape()[axis]},
               {logits.dtype(), wide_dtype(logits.dtype())});
  const TensorLayout loss(op.reduction == LossReduction::none ? shape : Shape(),
                          wide_dtype(logits.dtype()));
  require_like("grad_loss", in.grad_loss, loss.shape(), {DType::f32, DType::f64});
  if (!with_gradient) return {loss};
  return {loss, logits.dense_like(logits.shape(), logits.dtype())};
}

Classification::Classification(const CrossEntropy& op, const char* name,
                               const InputsOf<CrossEntropy>& in)
    : axis(resolve_axis(op.axis, "logits", in.logits.layout)),
      lines(Lines::in_memory(in.logits.layout, axis)),
      has_only_axis_moved(Lines::has_only_axis_moved(in.logits.layout, axis)),
      is_soft(is_float(in.labels.layout.dtype())),
      has_weight(in.weight.has_value()),
      labels(is_soft ? TensorLayout(in.logits.layout.shape().without(axis), DType::u8).numel()
                     : in.labels.layout.numel()),
      rule{.op = name,
           .name = "labels",
           .shape = in.labels.layout.shape(),
           .kind = IndexRule::Kind::labels,
           .limit = lines.length,
           .ignored = op.ignore_index},
      smoothing(op.label_smoothing),
      reduction(op.reduction),
      dtype(in.logits.layout.dtype()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CrossEntropy>;
template struct tenon::detail::Defined<tenon::CrossEntropyBackward>;
