#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = the sliding windows of src as the columns of a matrix, which is also called im2col.
///
/// `src` is [N, C] and then one to three spatial axes, of any dtype. `dst` is [N, C * the elements
/// of a window, the number of windows], where both are counted in row-major order. Padding reads as
/// zero. Each list has a value for every spatial axis, or one for them all.
struct TENON_API Unfold {
  Dims window{1};
  Dims stride{};    ///< By default, 1.
  Dims padding{};   ///< For both sides, or twice as many: all those before, then all those after.
  Dims dilation{};  ///< By default, 1.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Unfold",
                                       .parameters = {"window", "stride", "padding", "dilation"},
                                       .inputs = {"src"},
                                       .outputs = {"dst"},
                                       .backward = {"Fold"},
                                       .family = "movement"};
};

/// The converse of Unfold with the same parameters, which is also called col2im. Each is the
/// gradient of the other.
///
/// `src` is a matrix of windows, as Unfold gives it, of floats. Each pixel of `dst` is the sum of
/// its values in all the windows that hold it, or 0 if none does.
struct TENON_API Fold {
  Dims output_size{};  ///< The extents of the one to three spatial axes of `dst`.
  Dims window{1};
  Dims stride{};
  Dims padding{};
  Dims dilation{};

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "Fold",
      .parameters = {"output_size", "window", "stride", "padding", "dilation"},
      .inputs = {"src"},
      .outputs = {"dst"},
      .backward = {"Unfold"},
      .family = "movement"};
};

}  // namespace tenon
