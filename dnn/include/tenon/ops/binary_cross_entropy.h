#pragma once

#include "tenon/ops/cross_entropy.h"

namespace tenon {

/// loss = -weight * (pos_weight * target * log sigmoid(x) + (1 - target) * log sigmoid(-x)), for
/// each element x of `logits`. No sigmoid is formed first, so large logits lose nothing.
///
/// `targets` is like `logits`. `weight` and `pos_weight` broadcast to it, and have its dtype or
/// that of `loss`, which is f32, or f64 for f64. The mean is over all the elements, and that of
/// none is 0. A term whose factor is 0 takes no part, even if its logit is infinite.
///
/// `grad_logits` and `grad_loss` are as for CrossEntropy.
struct TENON_API BinaryCrossEntropy {
  LossReduction reduction = LossReduction::mean;

  template <class T>
  struct Inputs {
    T logits{}, targets{};
    std::optional<T> weight{}, pos_weight{}, grad_loss{};
  };
  template <class T>
  struct Outputs {
    T loss{};
    std::optional<T> grad_logits{};
  };
  static constexpr Signature signature{
      .name = "BinaryCrossEntropy",
      .parameters = {"reduction"},
      .inputs = {"logits", "targets", "weight", "pos_weight", "grad_loss"},
      .outputs = {"loss", "grad_logits"},
      .in_place = {"", "logits"},
      .backward = {"BinaryCrossEntropyBackward"},
      .family = "loss"};
};

/// The gradient of BinaryCrossEntropy alone. `grad_logits` may be `logits`.
struct TENON_API BinaryCrossEntropyBackward {
  LossReduction reduction = LossReduction::mean;

  template <class T>
  struct Inputs {
    T grad_loss{}, logits{}, targets{};
    std::optional<T> weight{}, pos_weight{};
  };
  template <class T>
  struct Outputs {
    T grad_logits{};
  };
  static constexpr Signature signature{
      .name = "BinaryCrossEntropyBackward",
      .parameters = {"reduction"},
      .inputs = {"grad_loss", "logits", "targets", "weight", "pos_weight"},
      .outputs = {"grad_logits"},
      .in_place = {"logits"},
      .family = "loss"};
};

}  // namespace tenon
