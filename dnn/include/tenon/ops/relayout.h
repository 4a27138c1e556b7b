#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = src, between any two layouts and, by a hint, dtypes. With views it is also transpose,
/// tile, pad and split, and their gradients.
///
/// Floats round once, to nearest even. Integers wrap. Float to integer truncates and saturates,
/// with NaN giving 0. To boolean it is `src != 0`. Within one dtype the bits are kept. `dst` may
/// be `src`.
struct TENON_API Relayout {
  bool row_major = false;  ///< Deduce a row-major `dst`, whatever the order of `src`.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Relayout",
                                       .parameters = {"row_major"},
                                       .inputs = {"src"},
                                       .outputs = {"dst"},
                                       .in_place = {"src"},
                                       .backward = {"Relayout"},
                                       .family = "movement"};
};

/// dst = one or more tensors joined along `axis`. They agree in dtype and in all other extents.
/// The gradient of each is its slice of `grad_dst`.
struct TENON_API Concat {
  int axis = 0;

  template <class T>
  struct Inputs {
    List<T> src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Concat",
                                       .parameters = {"axis"},
                                       .inputs = {"src"},
                                       .outputs = {"dst"},
                                       .family = "movement"};
};

}  // namespace tenon
