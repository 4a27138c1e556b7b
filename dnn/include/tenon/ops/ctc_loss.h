#pragma once

#include "tenon/operator.h"
#include "tenon/ops/cross_entropy.h"

namespace tenon {

/// The loss of connectionist temporal classification: -log of the total probability of all the
/// alignments of a sequence with its target. An alignment picks a class at each step, and gives the
/// target once its repeats are merged and its blanks dropped.
///
/// `log_probs` is [time, batch, classes], `targets` is [batch, longest], and the lengths are
/// [batch]. What lies past a sequence's lengths has no effect, and its gradient is 0. `loss` is
/// f32, or f64 for f64. The mean divides each loss by the length of its target, or by 1 if that is
/// empty, and then by the batch, as in PyTorch. That of no sequences is 0.
///
/// The only alignment of an empty target is all blanks, so with no steps either its loss is 0. A
/// sequence with no alignment, as when its target is too long, has an infinite loss and a NaN
/// gradient; `zero_infinity` makes both 0. Both are NaN if the blank or a label has a
/// log-probability of NaN or +inf at some step. A length or a label that is out of range is an
/// IndexError, and its sequence counts as having lengths of 0.
///
/// The gradient is the true one, and assumes no softmax. A hint asks for `grad_log_probs` from the
/// same pass, and it may be `log_probs`. `grad_loss`, f32 or f64 in the shape of `loss`, multiplies
/// that gradient alone.
///
/// Another hint asks for `log_alpha`, which is [batch, time, 2 longest + 1] with the dtype of
/// `loss`. It is the log of the probability of being in each state after each step, where state
/// 2 i is the blank before label i, and state 2 i + 1 is that label. It is -inf past the lengths,
/// and where the loss is NaN.
struct TENON_API CtcLoss {
  int64_t blank = 0;
  LossReduction reduction = LossReduction::mean;
  bool zero_infinity = false;
  /// Gives the gradient for the logits of which `log_probs` is the log-softmax, as PyTorch does.
  bool through_softmax = false;

  template <class T>
  struct Inputs {
    T log_probs{}, targets{}, input_lengths{}, target_lengths{};
    std::optional<T> grad_loss{};
  };
  template <class T>
  struct Outputs {
    T loss{};
    std::optional<T> grad_log_probs{}, log_alpha{};
  };
  static constexpr Signature signature{
      .name = "CtcLoss",
      .parameters = {"blank", "reduction", "zero_infinity", "through_softmax"},
      .inputs = {"log_probs", "targets", "input_lengths", "target_lengths", "grad_loss"},
      .outputs = {"loss", "grad_log_probs", "log_alpha"},
      .in_place = {"", "log_probs"},
      .backward = {"CtcLossBackward"},
      .family = "loss"};
};

/// The gradient of CtcLoss alone. It needs nothing saved. `grad_log_probs` may be `log_probs`.
struct TENON_API CtcLossBackward {
  int64_t blank = 0;
  LossReduction reduction = LossReduction::mean;
  bool zero_infinity = false;
  bool through_softmax = false;

  template <class T>
  struct Inputs {
    T grad_loss{}, log_probs{}, targets{}, input_lengths{}, target_lengths{};
  };
  template <class T>
  struct Outputs {
    T grad_log_probs{};
  };
  static constexpr Signature signature{
      .name = "CtcLossBackward",
      .parameters = CtcLoss::signature.parameters,
      .inputs = {"grad_loss", "log_probs", "targets", "input_lengths", "target_lengths"},
      .outputs = {"grad_log_probs"},
      .in_place = {"log_probs"},
      .family = "loss"};
};

}  // namespace tenon
