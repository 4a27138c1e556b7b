#pragma once

#include "common/dispatch/variants.h"
#include "common/plans/index_rule.h"
#include "common/plans/lines.h"
#include "tenon/ops/cross_entropy.h"

namespace tenon::detail {

/// Either direction, with the tensors of CrossEntropy. Each line of logits has a label.
///
/// With y the label, which is one-hot unless it is soft, s the smoothing, n the classes, and g a
/// line's grad_loss (over the divisor, for the mean):
///
///   target = weight ((1 - s) y + s / n)
///   loss = the sum of target (log_sum_exp(x) - x)
///   grad = g (sum(target) softmax(x) - target)
struct Classification {
  Classification(const CrossEntropy& op, const char* name, const InputsOf<CrossEntropy>& in);

  static OutputsOf<CrossEntropy, TensorLayout> deduce_outputs(const CrossEntropy& op,
                                                              const InputsOf<CrossEntropy>& in,
                                                              bool with_gradient);

  /// Whether a label has a loss: it is neither ignored nor bad.
  TENON_HOST_DEVICE bool counts(int64_t label) const {
    return label != rule.ignored && is_inside(label, lines.length);
  }

  /// Whether the target is one number everywhere but at the label.
  bool has_flat_target() const { return !is_soft && (!has_weight || smoothing == 0); }

  int axis;
  Lines lines;
  bool has_only_axis_moved, is_soft, has_weight;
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
    .contiguous = {"logits", "labels", "grad_loss", "weight", "loss", "grad_logits"}};
/// For logits such as channels-last images, whose lines lie in the order of the labels.
inline constexpr Packing<CrossEntropy, CrossEntropyBackward> kMovedClassesPacking{
    .contiguous = {"labels", "grad_loss", "weight", "loss"}, .alike = {"logits", "grad_logits"}};

/// The `declines` of a kernel with that packing.
inline const char* unless_classes_moved(const Classification& problem) {
  return problem.has_flat_target() ? unless_axis_moved(problem) : "the target differs by class";
}

}  // namespace tenon::detail
