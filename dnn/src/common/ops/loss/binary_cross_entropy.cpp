#include "common/ops/loss/binary_cross_entropy.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/math/numbers.h"

namespace tenon::detail {

OutputsOf<BinaryCrossEntropy, TensorLayout> BinaryLoss::deduce_outputs(
    LossReduction how, const InputsOf<BinaryCrossEntropy>& in, bool with_gradient) {
  const TensorLayout& logits = in.logits.layout;
  require_float("logits", logits);
  const DType wide = wide_dtype(logits.dtype());
  require_like("targets", in.targets, logits.shape(), {logits.dtype()});
  require_broadcast("weight", in.weight, logits.shape(), {logits.dtype(), wide});
  require_broadcast("pos_weight", in.pos_weight, logits.shape(), {logits.dtype(), wide});
  const TensorLayout loss(how == LossReduction::none ? logits.shape() : Shape(), wide);
  require_like("grad_loss", in.grad_loss, loss.shape(), {DType::f32, DType::f64});
  if (!with_gradient) return {loss};
  return {loss, TensorLayout(logits.shape(), logits.dtype())};
}

BinaryLoss::BinaryLoss(LossReduction how, const InputsOf<BinaryCrossEntropy>& in)
    : count(in.logits.layout.numel()),
      dtype(in.logits.layout.dtype()),
      keeps_each(how == LossReduction::none),
      share(how == LossReduction::mean && count > 0 ? 1 / static_cast<double>(count) : 1) {
  const auto walk = [&](const std::optional<ConstTensorND>& factor, Strided& space) {
    if (!factor || count == 0) return;
    const TensorLayout whole = factor->layout.broadcast(in.logits.layout.shape());
    for (int axis = 0; axis < whole.rank(); ++axis)
      space.push(whole.shape()[axis], whole.strides()[axis]);
  };
  walk(in.weight, of_weight);
  walk(in.pos_weight, of_pos_weight);
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::BinaryCrossEntropy>;
template struct tenon::detail::Defined<tenon::BinaryCrossEntropyBackward>;
