#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst[..., i, ...] = the product of src[..., j, ...] over j <= i, along `axis`.
///
/// dst has the dtype of src, or i64 for boolean. A hint can widen it, as for Cumsum. Integers wrap.
/// `dst` may be `src`.
///
/// Floats are multiplied in f64, so a result that overflows or underflows a narrower dst does not
/// spoil the next. Once one has left the range of f64 too, the rest of its line depends on
/// the backend. After a zero, finite elements give zeros.
struct TENON_API Cumprod {
  int axis = -1;
  bool exclusive = false;  ///< Leaves j = i out, so the first result is 1.
  bool reverse = false;    ///< Multiplies over j >= i.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Cumprod",
                                       .parameters = {"axis", "exclusive", "reverse"},
                                       .inputs = {"src"},
                                       .outputs = {"dst"},
                                       .in_place = {"src"},
                                       .backward = {"CumprodBackward"},
                                       .family = "selection"};
};

/// The gradient of Cumprod, for floats. It needs nothing saved, and does not divide, so `src` may
/// have zeros. The gradient of an element that follows a zero is 0, however large the others are.
///
/// `grad_dst` may be f32 beside a 16-bit `src`.
struct TENON_API CumprodBackward {
  int axis = -1;
  bool exclusive = false;
  bool reverse = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "CumprodBackward",
                                       .parameters = Cumprod::signature.parameters,
                                       .inputs = {"grad_dst", "src"},
                                       .outputs = {"grad_src"},
                                       .family = "selection"};
};

}  // namespace tenon
