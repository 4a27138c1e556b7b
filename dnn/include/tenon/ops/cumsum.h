#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst[..., i, ...] = the sum of src[..., j, ...] over j <= i, along `axis`.
///
/// dst has the dtype of src, or i64 for boolean. A hint can widen it: integers and boolean to i32
/// or i64, and floats to f32 or f64. Integers wrap. `dst` may be `src`.
struct TENON_API Cumsum {
  int axis = -1;
  bool exclusive = false;  ///< Leaves j = i out.
  bool reverse = false;    ///< Sums over j >= i. That is also the gradient.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Cumsum",
                                       .parameters = {"axis", "exclusive", "reverse"},
                                       .inputs = {"src"},
                                       .outputs = {"dst"},
                                       .in_place = {"src"},
                                       .backward = {"Cumsum"},
                                       .family = "selection"};
};

}  // namespace tenon
