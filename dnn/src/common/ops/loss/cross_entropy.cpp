#include "common/ops/loss/cross_entropy.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/math/numbers.h"

namespace tenon::detail {

OutputsOf<CrossEntropy, TensorLayout> Classification::deduce_outputs(
    const CrossEntropy& op, const InputsOf<CrossEntropy>& in, bool with_gradient) {
  const TensorLayout& logits = in.logits.layout;
  const Shape shape = logits.shape().without(resolve_axis(op.axis, "logits", logits));
  require_within("label_smoothing", op.label_smoothing, 0, 1);
  require_float("logits", logits);
  require_like("labels", in.labels, shape, {DType::i32, DType::i64});
  const TensorLayout loss(op.reduction == LossReduction::none ? shape : Shape(),
                          wide_dtype(logits.dtype()));
  require_like("grad_loss", in.grad_loss, loss.shape(), {DType::f32, DType::f64});
  if (!with_gradient) return {loss};
  return {loss, logits.dense_like(logits.shape(), logits.dtype())};
}

Classification::Classification(const CrossEntropy& op, const char* name,
                               const InputsOf<CrossEntropy>& in)
    : axis(resolve_axis(op.axis, "logits", in.logits.layout)),
      lines(in.logits.layout, axis),
      labels(in.labels.layout.numel()),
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
