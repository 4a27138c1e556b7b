#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// The variance and the mean of floats over `axes`, which are as for Reduce. Of n elements,
/// dst = sum((src - mean)^2) / max(n - correction, 0).
///
/// Both results have the dtype of src. A hint for dst can widen them from a 16-bit float to f32.
/// Both are NaN of no elements, and where an element is NaN or infinite.
///
/// It reads src once. A large mean costs no accuracy, equal elements give exactly 0, and nothing
/// overflows unless the result does.
struct TENON_API Variance {
  Axes axes = Axes::all();
  double correction = 1;  ///< 1 for the unbiased estimate, and 0 for the mean square.
  bool keepdims = false;  ///< Keep the reduced axes, with extent 1.
  bool root = false;  ///< Gives the standard deviation, which may fit where its square does not.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{}, mean{};
  };
  static constexpr Signature signature{.name = "Variance",
                                       .parameters = {"axes", "correction", "keepdims", "root"},
                                       .inputs = {"src"},
                                       .outputs = {"dst", "mean"},
                                       .backward = {"VarianceBackward"},
                                       .family = "reduction"};
};

/// The gradient of Variance. It needs nothing saved: a rounded mean would be too coarse.
///
/// `grad_dst` and `grad_mean` may be f32 beside a 16-bit `src`. A standard deviation of 0 passes no
/// gradient, as in PyTorch. If `correction` is n or more, the gradient is NaN.
struct TENON_API VarianceBackward {
  Axes axes = Axes::all();
  double correction = 1;
  bool keepdims = false;
  bool root = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{};
    std::optional<T> grad_mean{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "VarianceBackward",
                                       .parameters = Variance::signature.parameters,
                                       .inputs = {"grad_dst", "src", "grad_mean"},
                                       .outputs = {"grad_src"},
                                       .family = "reduction"};
};

}  // namespace tenon
