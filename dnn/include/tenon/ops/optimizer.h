#pragma once

#include "tenon/operator.h"

// An optimiser updates a list of weights in one call, as PyTorch's does.
//
// Item i of every list has the shape of weights[i]. Weights and gradients are each f16, bf16 or
// f32, and the state is f32, starting as zeros; or all are f64. Each `new_x` may be `x`.
//
// What changes from step to step is a scalar on the device. The gradient that is used is
// grads * clip / loss_scale; these two and `learning_rate` are f32 or f64. If the boolean `skip` is
// true, nothing changes. GradNorm gives `clip` and `skip`. With `copy_dtype`, f16 or bf16, `copies`
// receives the new weights in it, after a skipped step too.

namespace tenon {

/// g += weight_decay * w;  m = momentum * m + g;  w -= learning_rate * m.
///
/// With `nesterov`, g + momentum * m takes the place of the last m. `momenta` may be empty if
/// `momentum` is 0. There is no dampening.
struct TENON_API Sgd {
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
  std::optional<DType> copy_dtype{};

  template <class T>
  struct Inputs {
    List<T> weights{}, grads{}, momenta{};
    T learning_rate{};
    std::optional<T> loss_scale{}, clip{}, skip{};
  };
  template <class T>
  struct Outputs {
    List<T> new_weights{}, new_momenta{}, copies{};
  };
  static constexpr Signature signature{
      .name = "Sgd",
      .parameters = {"momentum", "weight_decay", "nesterov", "copy_dtype"},
      .inputs = {"weights", "grads", "momenta", "learning_rate", "loss_scale", "clip", "skip"},
      .outputs = {"new_weights", "new_momenta", "copies"},
      .in_place = {"weights", "momenta"},
      .family = "optimizer"};
};

/// m = beta1 * m + (1 - beta1) * g;  v = beta2 * v + (1 - beta2) * g^2;  t = step + 1;
/// w -= learning_rate * (weight_decay * w + m / (1 - beta1^t) / (sqrt(v / (1 - beta2^t)) + eps)).
///
/// `step`, an i64 scalar, counts the steps taken before this one. `new_step`, if a hint asks for
/// it, counts this one too, unless it is skipped.
///
/// The state may be bf16 instead of f32, which halves its memory. An update that is small beside
/// its value is then lost, unless `stochastic_rounding` is set. That rounds each bf16 weight and
/// state up or down at random, so that its expected value is exact. The draws follow from `seed`,
/// `step` and an element's place in memory.
struct TENON_API AdamW {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;
  std::optional<DType> copy_dtype{};
  bool stochastic_rounding = false;
  uint64_t seed = 0;

  template <class T>
  struct Inputs {
    List<T> weights{}, grads{}, momenta{}, variances{};
    T learning_rate{}, step{};
    std::optional<T> loss_scale{}, clip{}, skip{};
  };
  template <class T>
  struct Outputs {
    List<T> new_weights{}, new_momenta{}, new_variances{};
    std::optional<T> new_step{};
    List<T> copies{};
  };
  static constexpr Signature signature{
      .name = "AdamW",
      .parameters = {"beta1", "beta2", "eps", "weight_decay", "copy_dtype", "stochastic_rounding",
                     "seed"},
      .inputs = {"weights", "grads", "momenta", "variances", "learning_rate", "step", "loss_scale",
                 "clip", "skip"},
      .outputs = {"new_weights", "new_momenta", "new_variances", "new_step", "copies"},
      .in_place = {"weights", "momenta", "variances", "step"},
      .family = "optimizer"};
};

/// AdamW, with each tensor's step scaled to the size of its weights. If u is the term that AdamW
/// multiplies by the learning rate, w -= learning_rate * |w| / |u| * u. These are the Euclidean
/// norms of whole tensors, and their ratio is taken as 1 unless both are above 0.
struct TENON_API Lamb {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-6;
  double weight_decay = 0.01;
  std::optional<DType> copy_dtype{};
  bool stochastic_rounding = false;
  uint64_t seed = 0;

  template <class T>
  using Inputs = AdamW::Inputs<T>;
  template <class T>
  using Outputs = AdamW::Outputs<T>;
  static constexpr Signature signature{.name = "Lamb",
                                       .parameters = AdamW::signature.parameters,
                                       .inputs = AdamW::signature.inputs,
                                       .outputs = AdamW::signature.outputs,
                                       .in_place = AdamW::signature.in_place,
                                       .family = "optimizer"};
};

}  // namespace tenon
