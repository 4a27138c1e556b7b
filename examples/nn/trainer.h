#pragma once

#include <variant>

#include "nn/layers.h"
#include "nn/options.h"

namespace nn {

/// x86 in f32, or CUDA in bf16. It never falls back to the reference kernels.
Context open_context(const Options& options);

/// Updates all parameters in place. Only matrices and filters decay.
class Optimizer {
 public:
  /// With a finite `max_norm`, the gradients are clipped to that.
  Optimizer(const Parameters& parameters, const std::variant<Sgd, AdamW>& rule,
            double max_norm = GradNorm().max_norm);

  void step(const Tensor& learning_rate);

 private:
  struct Group {
    std::vector<TensorND> weights, momenta, variances, copies;
    std::vector<ConstTensorND> grads;
  };

  void update(Group& group, bool decays, const Tensor& learning_rate);

  Context& context_;
  std::variant<Sgd, AdamW> rule_;
  double max_norm_;
  std::array<Group, 2> groups_;
  std::vector<ConstTensorND> grads_;
  std::vector<Tensor> state_;
  Tensor steps_, norm_, clip_, skip_;
};

/// Writes the cross-entropy to `loss`, and returns its gradient in place of the logits.
Tensor classify(Context& context, Tensor logits, const Tensor& labels, const Tensor& loss);

struct Training {
  int64_t steps;
  double peak_rate;  ///< It rises to this over the first tenth of the steps, and then falls to 0.
  double least_warm_up = 0.5;  ///< In steps.
  std::vector<Tensor> batch;
  std::function<void()> load_batch;                       ///< Into those tensors.
  std::function<void(const Tensor& loss)> differentiate;  ///< Writes that, and every gradient.
};

/// Trains with a progress bar, and then reports the time and the memory of a step.
void train(const Options& options, const Parameters& parameters, Optimizer& optimizer,
           const Training& training);

}  // namespace nn
