#pragma once

#include "common/dispatch/variants.h"
#include "common/plans/index_rule.h"
#include "common/plans/lines.h"
#include "tenon/ops/cross_entropy.h"

namespace tenon::detail {

/// Either direction, with the tensors of CrossEntropy. Each line of logits has a label.
///
/// With s the smoothing, n the classes, and w a line's grad_loss (over the count, for the mean):
///
///   loss = log_sum_exp(x) - (1 - s) x[label] - s mean(x)
///   grad = w (softmax(x) - (1 - s) one_hot(label) - s / n)
struct Classification {
  Classification(const CrossEntropy& op, const char* name, const InputsOf<CrossEntropy>& in);

  static OutputsOf<CrossEntropy, TensorLayout> deduce_outputs(const CrossEntropy& op,
                                                              const InputsOf<CrossEntropy>& in,
                                                              bool with_gradient);

  /// Whether a label has a loss: it is neither ignored nor bad.
  TENON_HOST_DEVICE bool counts(int64_t label) const {
    return label != rule.ignored && is_inside(label, lines.length);
  }

  int axis;
  Lines lines;
  int64_t labels;  ///< With no classes there are no lines, but may be labels.
  IndexRule rule;
  double smoothing;
  LossReduction reduction;
  DType dtype;
};

template <class Op>
requires is_one_of<Op, CrossEntropy, CrossEntropyBackward>
struct Problem<Op> : Classification {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints) {
    const auto wanted = outputs_as<CrossEntropy, Op, LayoutHint>(hints);
    return outputs_as<Op, CrossEntropy, TensorLayout>(deduce_outputs(
        forward_of(op), inputs_as<CrossEntropy, Op>(in), wanted.grad_logits.has_value()));
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : Classification(forward_of(op), Op::signature.name, inputs_as<CrossEntropy, Op>(in)) {}

 private:
  static CrossEntropy forward_of(const Op& op) {
    return {op.axis, op.ignore_index, op.label_smoothing, op.reduction};
  }
};

inline constexpr Packing<CrossEntropy, CrossEntropyBackward> kCrossEntropyPacking{
    .contiguous = {"logits", "labels", "grad_loss", "loss", "grad_logits"}};

}  // namespace tenon::detail
