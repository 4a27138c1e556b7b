#pragma once

#include "tenon/operator.h"

namespace tenon {

enum class LossReduction : uint8_t { mean, sum, none };

constexpr std::array<std::string_view, 3> enum_names(LossReduction /*tag*/) {
  return {"mean", "sum", "none"};
}

/// loss = -log softmax(logits)[label], along `axis`. `label_smoothing` is the share of the target
/// that is spread over all the classes.
///
/// `labels` has the shape of `logits` without `axis`. A label equal to `ignore_index` has loss 0
/// and gradient 0, and does not count in the mean; the mean of none is 0. Any other label outside
/// the classes is treated likewise, and is an IndexError. `loss` is f32, or f64 for f64.
///
/// A hint asks for `grad_logits` from the same pass, and it may be `logits`. `grad_loss`, f32 or
/// f64 in the shape of `loss`, multiplies that gradient alone: it is the place for a loss scale.
/// No softmax is stored.
///
/// Labels that are like `logits` are soft: each is the target's share for its class. `weight` is
/// [classes], like `logits` or like `loss`, and multiplies each class's term. The mean then divides
/// by the sum of the weights of the labels, or for soft labels by the number of lines, as in
/// PyTorch.
struct TENON_API CrossEntropy {
  int axis = -1;
  int64_t ignore_index = -100;
  double label_smoothing = 0;
  LossReduction reduction = LossReduction::mean;

  template <class T>
  struct Inputs {
    T logits{}, labels{};
    std::optional<T> grad_loss{}, weight{};
  };
  template <class T>
  struct Outputs {
    T loss{};
    std::optional<T> grad_logits{};
  };
  static constexpr Signature signature{
      .name = "CrossEntropy",
      .parameters = {"axis", "ignore_index", "label_smoothing", "reduction"},
      .inputs = {"logits", "labels", "grad_loss", "weight"},
      .outputs = {"loss", "grad_logits"},
      .in_place = {"", "logits"},
      .backward = {"CrossEntropyBackward"},
      .family = "loss"};
};

/// The gradient of CrossEntropy alone. It needs nothing saved. `grad_logits` may be `logits`.
struct TENON_API CrossEntropyBackward {
  int axis = -1;
  int64_t ignore_index = -100;
  double label_smoothing = 0;
  LossReduction reduction = LossReduction::mean;

  template <class T>
  struct Inputs {
    T grad_loss{}, logits{}, labels{};
    std::optional<T> weight{};
  };
  template <class T>
  struct Outputs {
    T grad_logits{};
  };
  static constexpr Signature signature{.name = "CrossEntropyBackward",
                                       .parameters = CrossEntropy::signature.parameters,
                                       .inputs = {"grad_loss", "logits", "labels", "weight"},
                                       .outputs = {"grad_logits"},
                                       .in_place = {"logits"},
                                       .family = "loss"};
};

}  // namespace tenon
