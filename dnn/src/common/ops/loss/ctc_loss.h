#pragma once

#include <limits>

#include "common/dispatch/variants.h"
#include "common/math/numbers.h"
#include "common/plans/index_rule.h"
#include "tenon/ops/ctc_loss.h"

// The method of CtcLoss. A target of n labels has 2 n + 1 states: the labels, and a blank before,
// between and after them. At each step, or frame, an alignment stays in its state, moves to the
// next, or skips the blank between two different labels. Alpha is the probability of all the ways
// into a state, and beta that of all the ways from there to the end. Their product, as a share of
// its sum over the frame, is the state's occupancy. The gradient of a class is minus the occupancy
// of its states.
//
// The tuned kernels take the states in pairs, of a blank and the label after it. With p the frame's
// probabilities, one step is
//
//   blank[i] = (blank[i] + label[i - 1]) p(blank)
//   label[i] = (label[i] + blank[i] + label[i - 1]) p(label i)     without the last term for a
//   repeat
//
// in which the first sum serves twice. Beta takes the same steps, with time and the target
// reversed.
//
// These probabilities soon underflow. Their logarithms, the usual cure, take an exp and a log for
// each sum, and have an error that grows with their size: in f32, a thousand frames leave the
// gradient three digits. So the kernels keep a probability as a chance: fraction * 2^exponent, in
// two floats. The fraction keeps all its digits, and a sum takes only a few shifts and products.
// The exponent of a probability of 0 is -inf. In f32, exponents are exact up to a loss of 1e7.
// Beyond that they round as logarithms would, and a loss beyond 2e38 counts as infinite.

namespace tenon::detail {

/// The sizes and the parameters of a call. A GPU kernel can take it as an argument.
struct CtcShape {
  static constexpr double kImpossible = std::numeric_limits<double>::infinity();
  static constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

  int64_t time, batch, classes, longest;
  int64_t blank;
  LossReduction reduction;
  bool zero_infinity, through_softmax;

  TENON_HOST_DEVICE int64_t states() const { return 2 * longest + 1; }

  /// The weight in the result of a sequence with so many labels.
  TENON_HOST_DEVICE double share(int64_t labels) const {
    if (reduction != LossReduction::mean) return 1;
    return 1 / (static_cast<double>(batch) * static_cast<double>(labels > 0 ? labels : 1));
  }

  /// What such a sequence adds to the result.
  TENON_HOST_DEVICE double term(double loss, int64_t labels) const {
    return zero_infinity && loss == kImpossible ? 0 : loss * share(labels);
  }

  /// The gradient, within its length, of a sequence whose loss is not finite.
  TENON_HOST_DEVICE double gradient_without(double loss) const {
    return zero_infinity && loss == kImpossible ? 0 : kUndefined;
  }
};

/// The lengths of one sequence. Both are 0 if it has a bad length or label.
struct CtcLengths {
  int64_t frames = 0, labels = 0;
};

/// Either direction, with the tensors of CtcLoss.
struct Transcription : CtcShape {
  Transcription(const CtcLoss& op, const char* name, const InputsOf<CtcLoss>& in,
                bool with_gradient);

  static OutputsOf<CtcLoss, TensorLayout> deduce_outputs(const CtcLoss& op,
                                                         const InputsOf<CtcLoss>& in,
                                                         const HintsOf<CtcLoss>& hints);

  /// They are checked in this order. The last is only for the labels within a target's length.
  IndexRule input_lengths_rule, target_lengths_rule, targets_rule;
  DType dtype;
  bool has_gradient;
};

template <class Op>
requires is_one_of<Op, CtcLoss, CtcLossBackward>
struct Problem<Op> : Transcription {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints) {
    return outputs_as<Op, CtcLoss, TensorLayout>(deduce_outputs(
        forward_of(op), inputs_as<CtcLoss, Op>(in), outputs_as<CtcLoss, Op, LayoutHint>(hints)));
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
      : Transcription(forward_of(op), Op::signature.name, inputs_as<CtcLoss, Op>(in),
                      outputs_as<CtcLoss, Op>(out).grad_log_probs.has_value()) {}

 private:
  static CtcLoss forward_of(const Op& op) {
    return {op.blank, op.reduction, op.zero_infinity, op.through_softmax};
  }
};

/// The kernels follow the strides of `log_probs` and of its gradient, which are often transposed.
inline constexpr Packing<CtcLoss, CtcLossBackward> kCtcPacking{
    .contiguous = {"targets", "input_lengths", "target_lengths", "grad_loss", "loss", "log_alpha"}};

}  // namespace tenon::detail
