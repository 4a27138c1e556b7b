#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

// A sparse optimiser updates only some rows of a table, such as the rows of an embedding that a
// batch has used. A row is all that lies at one position of the first axis. `index` has any shape,
// and `grads` has a row for each of its entries, as Gather would give them. The gradients of
// entries that name the same row are added first, and always in the same order.
//
// `weights` and `grads` are each f16, bf16 or f32, and the state is f32, starting as zeros; or all
// are f64. Each `new_x` may be `x`, and if they are contiguous, only the rows that are named are
// then touched. The scalars are as for Sgd. After an IndexError, the step has been skipped.

/// w -= learning_rate * g, for the rows that are named.
struct TENON_API SparseSgd {
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T weights{}, index{}, grads{}, learning_rate{};
    std::optional<T> loss_scale{}, clip{}, skip{};
  };
  template <class T>
  struct Outputs {
    T new_weights{};
  };
  static constexpr Signature signature{
      .name = "SparseSgd",
      .parameters = {"bounds"},
      .inputs = {"weights", "index", "grads", "learning_rate", "loss_scale", "clip", "skip"},
      .outputs = {"new_weights"},
      .in_place = {"weights"},
      .family = "optimizer"};
};

/// v += g^2;  w -= learning_rate * g / (sqrt(v) + eps), for the rows that are named.
struct TENON_API SparseAdagrad {
  double eps = 1e-10;
  /// Whether `variances` is a vector, with one number for each row, which takes the row's mean of
  /// g^2.
  bool row_wise = false;
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T weights{}, variances{}, index{}, grads{}, learning_rate{};
    std::optional<T> loss_scale{}, clip{}, skip{};
  };
  template <class T>
  struct Outputs {
    T new_weights{}, new_variances{};
  };
  static constexpr Signature signature{.name = "SparseAdagrad",
                                       .parameters = {"eps", "row_wise", "bounds"},
                                       .inputs = {"weights", "variances", "index", "grads",
                                                  "learning_rate", "loss_scale", "clip", "skip"},
                                       .outputs = {"new_weights", "new_variances"},
                                       .in_place = {"weights", "variances"},
                                       .family = "optimizer"};
};

/// Adam, for the rows that are named. The state of the others does not decay. As in PyTorch's
/// SparseAdam, w -= learning_rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + eps).
///
/// The state, `step` and `new_step` are as for AdamW.
struct TENON_API SparseAdam {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T weights{}, momenta{}, variances{}, index{}, grads{}, learning_rate{}, step{};
    std::optional<T> loss_scale{}, clip{}, skip{};
  };
  template <class T>
  struct Outputs {
    T new_weights{}, new_momenta{}, new_variances{};
    std::optional<T> new_step{};
  };
  static constexpr Signature signature{
      .name = "SparseAdam",
      .parameters = {"beta1", "beta2", "eps", "bounds"},
      .inputs = {"weights", "momenta", "variances", "index", "grads", "learning_rate", "step",
                 "loss_scale", "clip", "skip"},
      .outputs = {"new_weights", "new_momenta", "new_variances", "new_step"},
      .in_place = {"weights", "momenta", "variances", "step"},
      .family = "optimizer"};
};

}  // namespace tenon
