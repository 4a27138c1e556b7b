#pragma once

#include <limits>

#include "tenon/operator.h"

namespace tenon {

/// norm = the Euclidean norm of all the elements of `grads`, over `loss_scale`;
/// clip = min(1, max_norm / (norm + 1e-6));  non_finite = whether `norm` is infinite or NaN.
///
/// The gradients are each f16, bf16 or f32, which gives f32 scalars; or all are f64. Squares beyond
/// the range of f32 are no harm. `loss_scale` is an f32 or f64 scalar. An optimiser takes `clip` as
/// it is, and the boolean `non_finite` as its `skip`.
struct TENON_API GradNorm {
  double max_norm = std::numeric_limits<double>::infinity();

  template <class T>
  struct Inputs {
    List<T> grads{};
    std::optional<T> loss_scale{};
  };
  template <class T>
  struct Outputs {
    T norm{}, clip{}, non_finite{};
  };
  static constexpr Signature signature{.name = "GradNorm",
                                       .parameters = {"max_norm"},
                                       .inputs = {"grads", "loss_scale"},
                                       .outputs = {"norm", "clip", "non_finite"},
                                       .family = "optimizer"};
};

}  // namespace tenon
