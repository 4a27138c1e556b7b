#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = exp(src) / the sum of exp(src) along `axis`, for floats; or its logarithm.
///
/// A line that holds NaN or +inf, or only -inf, gives NaN. `dst` may be `src`.
struct TENON_API Softmax {
  int axis = -1;
  bool log = false;

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Softmax",
                                       .parameters = {"axis", "log"},
                                       .inputs = {"src"},
                                       .outputs = {"dst"},
                                       .in_place = {"src"},
                                       .backward = {"SoftmaxBackward"},
                                       .family = "normalization"};
};

/// The gradient of Softmax, from its `dst`. `grad_src` may be `grad_dst`.
struct TENON_API SoftmaxBackward {
  int axis = -1;
  bool log = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, dst{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "SoftmaxBackward",
                                       .parameters = {"axis", "log"},
                                       .inputs = {"grad_dst", "dst"},
                                       .outputs = {"grad_src"},
                                       .in_place = {"grad_dst"},
                                       .family = "normalization"};
};

}  // namespace tenon
