#pragma once

#include "tenon/operator.h"

// These normalise floats over the axes from `axis` on, which are the shape of `weight` and `bias`.
// `mean` and `rstd` have extent 1 on those axes, and are f32, or f64 for f64.
//
// Parameters and their gradients may be f32 beside a 16-bit `src`. A parameter's gradient is given
// if a hint asks for it, or if its addend is there: then it is added to that, and may replace it.
//
// Variances are taken about a nearby centre, so a large mean does no harm. The mean and the
// variance of no elements are 0.

namespace tenon {

/// x = src + residual;  rstd = 1 / sqrt(variance(x) + eps);
/// dst = (x - mean) * rstd * weight + bias.
///
/// With `residual`, a hint asks for `sum`, which is x. `dst` may be `src`, and `sum` `residual`.
/// The residual may be f32 beside a 16-bit `src`, and then `sum` is too.
struct TENON_API LayerNorm {
  int axis = -1;
  double eps = 1e-5;

  template <class T>
  struct Inputs {
    T src{};
    std::optional<T> weight{}, bias{}, residual{};
  };
  template <class T>
  struct Outputs {
    T dst{}, mean{}, rstd{};
    std::optional<T> sum{};
  };
  static constexpr Signature signature{.name = "LayerNorm",
                                       .parameters = {"axis", "eps"},
                                       .inputs = {"src", "weight", "bias", "residual"},
                                       .outputs = {"dst", "mean", "rstd", "sum"},
                                       .in_place = {"src", "", "", "residual"},
                                       .backward = {"LayerNormBackward"},
                                       .family = "normalization"};
};

/// After a forward call with a residual, `src` is its `sum`, `grad_sum` is the gradient that
/// reached `sum` by other ways, and `grad_src` serves both terms. `grad_src` may be `grad_dst`.
/// If `sum` was f32 beside 16-bit data, so are `src`, `grad_sum` and `grad_src`.
struct TENON_API LayerNormBackward {
  int axis = -1;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, mean{}, rstd{};
    std::optional<T> weight{}, grad_sum{}, weight_addend{}, bias_addend{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
    std::optional<T> grad_weight{}, grad_bias{};
  };
  static constexpr Signature signature{.name = "LayerNormBackward",
                                       .parameters = {"axis"},
                                       .inputs = {"grad_dst", "src", "mean", "rstd", "weight",
                                                  "grad_sum", "weight_addend", "bias_addend"},
                                       .outputs = {"grad_src", "grad_weight", "grad_bias"},
                                       .in_place = {"grad_dst", "weight_addend", "bias_addend"},
                                       .family = "normalization"};
};

/// LayerNorm with the mean taken as 0.
struct TENON_API RmsNorm {
  int axis = -1;
  double eps = 1e-5;

  template <class T>
  using Inputs = LayerNorm::Inputs<T>;
  template <class T>
  struct Outputs {
    T dst{}, rstd{};
    std::optional<T> sum{};
  };
  static constexpr Signature signature{.name = "RmsNorm",
                                       .parameters = {"axis", "eps"},
                                       .inputs = LayerNorm::signature.inputs,
                                       .outputs = {"dst", "rstd", "sum"},
                                       .in_place = {"src", "", "residual"},
                                       .backward = {"RmsNormBackward"},
                                       .family = "normalization"};
};

/// As LayerNormBackward.
struct TENON_API RmsNormBackward {
  int axis = -1;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, rstd{};
    std::optional<T> weight{}, grad_sum{}, weight_addend{}, bias_addend{};
  };
  template <class T>
  using Outputs = LayerNormBackward::Outputs<T>;
  static constexpr Signature signature{
      .name = "RmsNormBackward",
      .parameters = {"axis"},
      .inputs = {"grad_dst", "src", "rstd", "weight", "grad_sum", "weight_addend", "bias_addend"},
      .outputs = LayerNormBackward::signature.outputs,
      .in_place = LayerNormBackward::signature.in_place,
      .family = "normalization"};
};

}  // namespace tenon
