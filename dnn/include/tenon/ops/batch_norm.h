#pragma once

#include "tenon/operator.h"

// These normalise floats that are [N, C] and then any spatial axes:
//
//   rstd = 1 / sqrt(variance + eps);  dst = (src - mean) * rstd * weight + bias + residual,
//
// and then apply ReLU if asked. `mean` and `rstd` are f32, or f64 for f64. `dst` may be `src`.
//
// Parameters, running statistics and parameter gradients are [C], and may be f32 beside a 16-bit
// `src`. A parameter's gradient is given if a hint asks for it, or if its addend is there: then it
// is added to that, and may replace it.
//
// Variances are taken about a nearby centre, so a large mean does no harm. The mean and the
// variance of no elements are 0.

namespace tenon {

/// Each channel has its own statistics, [C].
///
/// In training they are those of the batch. Running statistics, if given, move towards them by
/// `momentum`, with the unbiased variance, and may do so in place. An empty batch leaves them as
/// they are. Out of training, the running statistics are used, and there are no new ones.
struct TENON_API BatchNorm {
  bool training = true;
  double momentum = 0.1;
  double eps = 1e-5;
  bool relu = false;

  template <class T>
  struct Inputs {
    T src{};
    std::optional<T> weight{}, bias{}, residual{}, running_mean{}, running_var{};
  };
  template <class T>
  struct Outputs {
    T dst{}, mean{}, rstd{};
    std::optional<T> new_running_mean{}, new_running_var{};
  };
  static constexpr Signature signature{
      .name = "BatchNorm",
      .parameters = {"training", "momentum", "eps", "relu"},
      .inputs = {"src", "weight", "bias", "residual", "running_mean", "running_var"},
      .outputs = {"dst", "mean", "rstd", "new_running_mean", "new_running_var"},
      .in_place = {"src", "", "", "running_mean", "running_var"},
      .backward = {"BatchNormBackward"},
      .family = "normalization"};
};

/// `relu` needs the forward's `dst`. A hint asks for `grad_residual`, which without `relu` is just
/// `grad_dst`. `grad_src` may be `grad_dst`.
struct TENON_API BatchNormBackward {
  bool training = true;
  bool relu = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, mean{}, rstd{};
    std::optional<T> weight{}, dst{}, weight_addend{}, bias_addend{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
    std::optional<T> grad_weight{}, grad_bias{}, grad_residual{};
  };
  static constexpr Signature signature{
      .name = "BatchNormBackward",
      .parameters = {"training", "relu"},
      .inputs = {"grad_dst", "src", "mean", "rstd", "weight", "dst", "weight_addend",
                 "bias_addend"},
      .outputs = {"grad_src", "grad_weight", "grad_bias", "grad_residual"},
      .in_place = {"grad_dst", "weight_addend", "bias_addend"},
      .family = "normalization"};
};

/// Each sample has statistics for each group of adjacent channels, [N, groups].
struct TENON_API GroupNorm {
  int64_t groups = 1;
  double eps = 1e-5;
  bool relu = false;

  template <class T>
  struct Inputs {
    T src{};
    std::optional<T> weight{}, bias{}, residual{};
  };
  template <class T>
  struct Outputs {
    T dst{}, mean{}, rstd{};
  };
  static constexpr Signature signature{.name = "GroupNorm",
                                       .parameters = {"groups", "eps", "relu"},
                                       .inputs = {"src", "weight", "bias", "residual"},
                                       .outputs = {"dst", "mean", "rstd"},
                                       .in_place = {"src"},
                                       .backward = {"GroupNormBackward"},
                                       .family = "normalization"};
};

/// As BatchNormBackward.
struct TENON_API GroupNormBackward {
  int64_t groups = 1;
  bool relu = false;

  template <class T>
  using Inputs = BatchNormBackward::Inputs<T>;
  template <class T>
  using Outputs = BatchNormBackward::Outputs<T>;
  static constexpr Signature signature{.name = "GroupNormBackward",
                                       .parameters = {"groups", "relu"},
                                       .inputs = BatchNormBackward::signature.inputs,
                                       .outputs = BatchNormBackward::signature.outputs,
                                       .in_place = BatchNormBackward::signature.in_place,
                                       .family = "normalization"};
};

}  // namespace tenon
