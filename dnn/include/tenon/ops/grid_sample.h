#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst[n, c, i, j] = the image src[n, c], interpolated at the point grid[n, i, j].
///
///     src   [N, C, H, W], of floats
///     grid  [N, rows, columns, 2], x and then y; like src or, beside 16-bit data, in f32
///     dst   [N, C, rows, columns], with its axes in memory in the order of those of src
///
/// A coordinate runs from -1 at the left or the top to 1 at the right or the bottom. It is turned
/// into pixels in f32 at least. An infinite one counts as the largest finite number. A point
/// with a NaN coordinate gives NaN.
struct TENON_API GridSample {
  /// `nearest` rounds a tie to the even pixel. `cubic` is Keys' filter with a = -0.75.
  enum class Mode : uint8_t { nearest, linear, cubic };
  /// What lies outside the image: zeros, the nearest pixel, or its mirror images about -1 and 1.
  enum class Padding : uint8_t { zeros, border, reflection };

  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  /// Whether -1 and 1 are the centres of the outermost pixels. Otherwise they are their outer
  /// edges.
  bool align_corners = false;

  template <class T>
  struct Inputs {
    T src{}, grid{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "GridSample",
                                       .parameters = {"mode", "padding", "align_corners"},
                                       .inputs = {"src", "grid"},
                                       .outputs = {"dst"},
                                       .backward = {"GridSampleBackward"},
                                       .family = "image"};
};

constexpr std::array<std::string_view, 3> enum_names(GridSample::Mode /*tag*/) {
  return {"nearest", "linear", "cubic"};
}

constexpr std::array<std::string_view, 3> enum_names(GridSample::Padding /*tag*/) {
  return {"zeros", "border", "reflection"};
}

/// The gradients of GridSample with the same parameters. A hint asks for each, and each is like its
/// input.
///
/// With `nearest`, `grad_grid` is 0. With the other modes, it is NaN at a point that has a NaN
/// coordinate. Such a point adds nothing to `grad_src`.
struct TENON_API GridSampleBackward {
  GridSample::Mode mode = GridSample::Mode::linear;
  GridSample::Padding padding = GridSample::Padding::zeros;
  bool align_corners = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, grid{};
  };
  template <class T>
  struct Outputs {
    std::optional<T> grad_src{}, grad_grid{};
  };
  static constexpr Signature signature{.name = "GridSampleBackward",
                                       .parameters = GridSample::signature.parameters,
                                       .inputs = {"grad_dst", "src", "grid"},
                                       .outputs = {"grad_src", "grad_grid"},
                                       .family = "image"};
};

}  // namespace tenon
