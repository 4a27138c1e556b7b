#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst = how many elements have src != 0 along `axes`, as i64.
///
/// NaN and denormals are non-zero; -0.0 is zero. An empty list of axes reduces nothing.
struct TENON_API CountNonZero {
  Axes axes = Axes::all();
  bool keepdims = false;  ///< Keep the reduced axes, with extent 1.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "CountNonZero",
                                       .parameters = {"axes", "keepdims"},
                                       .inputs = {"src"},
                                       .outputs = {"dst"},
                                       .family = "indexing"};
};

}  // namespace tenon
