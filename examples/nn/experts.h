#pragma once

#include "nn/layers.h"

namespace nn {

/// A layer of experts, each a perceptron with SwiGLU. Every token goes to its best two. No step
/// reads the device from the host, so the layer can be captured.
class Experts {
 public:
  Experts(Parameters& parameters, int64_t width, int64_t hidden, int64_t experts, double deviation);

  /// On [tokens, width].
  Tensor forward(const Tensor& x);
  Tensor backward(const Tensor& grad);

 private:
  static constexpr MoeRoute kRoute{.k = 2, .renormalize = true};

  /// What the backward pass needs. The last four have a row for each choice, sorted by expert.
  struct Saved {
    Tensor logits, gates, experts, tokens, places, offsets;
    Tensor inputs, hidden, activated, outputs;
  };

  /// Of the two halves of `hidden`, 0 is the gate and 1 is the value.
  static TensorND half(const Tensor& hidden, int64_t which);
  /// Writes the gradient of a grouped product's weights, and returns that of its input.
  Tensor differentiate(const Parameter& weights, const Tensor& input, const Tensor& grad);

  Context& context_;
  Linear router_;
  Parameter up_, down_;
  Saved saved_;
};

}  // namespace nn
