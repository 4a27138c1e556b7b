#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst = `value`, converted as Relayout would.
///
/// A hint gives the shape, by default a scalar, and the dtype, by default i64 for an integer and
/// f32 otherwise. To fill with a value on the device, Relayout its broadcast view.
struct TENON_API Fill {
  Scalar value = 0.0;

  template <class T>
  struct Inputs {};
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "Fill", .parameters = {"value"}, .outputs = {"dst"}, .family = "movement"};
};

/// dst[i] = start + i * step, for as long as that lies before `stop`.
///
/// A hint gives the dtype: by default i64 if all three are integers, and f32 otherwise. Floats are
/// computed in f64. An integer dtype needs integer parameters, and wraps.
struct TENON_API Arange {
  Scalar start = 0;
  Scalar stop = 0;
  Scalar step = 1;

  template <class T>
  struct Inputs {};
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Arange",
                                       .parameters = {"start", "stop", "step"},
                                       .outputs = {"dst"},
                                       .family = "movement"};
};

}  // namespace tenon
