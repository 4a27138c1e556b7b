#include "common/ops/loss/ctc_loss.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

OutputsOf<CtcLoss, TensorLayout> Transcription::deduce_outputs(const CtcLoss& op,
                                                               const InputsOf<CtcLoss>& in,
                                                               const HintsOf<CtcLoss>& hints) {
  const TensorLayout& log_probs = in.log_probs.layout;
  const TensorLayout& targets = in.targets.layout;
  require_rank("log_probs", log_probs, 3);
  require_float("log_probs", log_probs);
  require(is_inside(op.blank, log_probs.shape()[2]), "blank = {} is not a class of log_probs {}",
          op.blank, log_probs);
  require_rank("targets", targets, 2);
  const int64_t time = log_probs.shape()[0], batch = log_probs.shape()[1];
  const int64_t longest = targets.shape()[1];
  require_like("targets", in.targets, {batch, longest}, {DType::i32, DType::i64});
  require(longest < INT64_MAX / 2, "targets {} has too many states to count", targets);
  require_like("input_lengths", in.input_lengths, {batch}, {DType::i32, DType::i64});
  require_like("target_lengths", in.target_lengths, {batch}, {DType::i32, DType::i64});

  const DType wide = wide_dtype(log_probs.dtype());
  OutputsOf<CtcLoss, TensorLayout> out{
      TensorLayout(op.reduction == LossReduction::none ? Shape{batch} : Shape(), wide)};
  require_like("grad_loss", in.grad_loss, out.loss.shape(), {DType::f32, DType::f64});
  if (hints.grad_log_probs)
    out.grad_log_probs = log_probs.dense_like(log_probs.shape(), log_probs.dtype());
  if (hints.log_alpha) out.log_alpha = TensorLayout({batch, time, 2 * longest + 1}, wide);
  return out;
}

Transcription::Transcription(const CtcLoss& op, const char* name, const InputsOf<CtcLoss>& in,
                             bool with_gradient)
    : CtcShape{.time = in.log_probs.layout.shape()[0],
               .batch = in.log_probs.layout.shape()[1],
               .classes = in.log_probs.layout.shape()[2],
               .longest = in.targets.layout.shape()[1],
               .blank = op.blank,
               .reduction = op.reduction,
               .zero_infinity = op.zero_infinity,
               .through_softmax = op.through_softmax},
      input_lengths_rule{.op = name,
                         .name = "input_lengths",
                         .shape = {batch},
                         .kind = IndexRule::Kind::lengths,
                         .limit = time},
      target_lengths_rule{.op = name,
                          .name = "target_lengths",
                          .shape = {batch},
                          .kind = IndexRule::Kind::lengths,
                          .limit = longest},
      targets_rule{.op = name,
                   .name = "targets",
                   .shape = {batch, longest},
                   .kind = IndexRule::Kind::labels,
                   .limit = classes,
                   .ignored = blank},
      dtype(in.log_probs.layout.dtype()),
      has_gradient(with_gradient) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CtcLoss>;
template struct tenon::detail::Defined<tenon::CtcLossBackward>;
