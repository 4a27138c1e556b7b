#pragma once

#include "tenon/operator.h"

namespace tenon {

/// The grid with which GridSample makes an affine warp: grid[n, i, j] = theta[n] (x, y, 1), where x
/// and y are the centre of column j and row i, in GridSample's coordinates from -1 to 1.
///
///     theta  [N, 2, 3], of floats
///     grid   [N, rows, columns, 2], like theta or, by a hint, f32 beside a 16-bit theta
///
/// An axis of one pixel has its centre at 0.
struct TENON_API AffineGrid {
  Dims size{};                 ///< The rows and the columns.
  bool align_corners = false;  ///< As for GridSample.

  template <class T>
  struct Inputs {
    T theta{};
  };
  template <class T>
  struct Outputs {
    T grid{};
  };
  static constexpr Signature signature{.name = "AffineGrid",
                                       .parameters = {"size", "align_corners"},
                                       .inputs = {"theta"},
                                       .outputs = {"grid"},
                                       .backward = {"AffineGridBackward"},
                                       .family = "image"};
};

/// The gradient of AffineGrid, in the dtype of `grad_grid`.
struct TENON_API AffineGridBackward {
  bool align_corners = false;

  template <class T>
  struct Inputs {
    T grad_grid{};
  };
  template <class T>
  struct Outputs {
    T grad_theta{};
  };
  static constexpr Signature signature{.name = "AffineGridBackward",
                                       .parameters = {"align_corners"},
                                       .inputs = {"grad_grid"},
                                       .outputs = {"grad_theta"},
                                       .family = "image"};
};

}  // namespace tenon
