#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = src with other spatial extents. `src` is [N, C] and then one to three spatial axes, of
/// floats or u8.
///
/// Either `size` gives the extents, or each axis has a scale, by which its extent is multiplied and
/// then rounded down. The step s of an axis is its old extent over its new one, or else 1 / scale.
/// Pixel i of dst then comes from these places in src:
///
///     nearest        floor(i s)
///     nearest_exact  floor((i + 0.5) s)
///     linear, cubic  the 2 or 4 pixels around (i + 0.5) s - 0.5; those outside repeat the edge
///
/// A place that lies exactly on the boundary between two pixels is never rounded to the wrong side.
/// An axis whose extent does not change is copied. A pixel whose weight is 0 has no effect, even if
/// it is NaN, and the nearest modes keep every bit.
///
/// For u8, the weights on each axis are multiples of 2^-14. Their exact sum is rounded once, half
/// up, and saturates, so all backends give the same bytes.
struct TENON_API Resize {
  enum class Mode : uint8_t { nearest, nearest_exact, linear, cubic };

  Mode mode = Mode::nearest;
  Dims size{};                    ///< A value for every spatial axis, or one for them all.
  std::optional<double> scale{};  ///< For the axes that have no scale of their own.
  /// For `linear` and `cubic`: the first and the last pixels of src and dst coincide. So s is
  /// (old - 1) / (new - 1), and the place is i s. With `antialias` only s changes, as in PyTorch.
  bool align_corners = false;
  /// For `linear` and `cubic`: as in Pillow, the filter is s times as wide where s > 1. Pixels
  /// outside are left out, and the cubic's coefficient is -0.5 in place of -0.75.
  bool antialias = false;
  std::optional<double> scale_depth{};   ///< For the third axis from the end.
  std::optional<double> scale_height{};  ///< For the second axis from the end.
  std::optional<double> scale_width{};   ///< For the last axis.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "Resize",
      .parameters = {"mode", "size", "scale", "align_corners", "antialias", "scale_depth",
                     "scale_height", "scale_width"},
      .inputs = {"src"},
      .outputs = {"dst"},
      .backward = {"ResizeBackward"},
      .family = "image"};
};

constexpr std::array<std::string_view, 4> enum_names(Resize::Mode /*tag*/) {
  return {"nearest", "nearest_exact", "linear", "cubic"};
}

/// The gradient of Resize with the same parameters, for floats. A hint gives the shape of
/// `grad_src`, and `size` may be left out.
///
/// Each pixel gathers from those that read it, in a fixed order, so the result is repeatable.
struct TENON_API ResizeBackward {
  Resize::Mode mode = Resize::Mode::nearest;
  Dims size{};
  std::optional<double> scale{};
  bool align_corners = false;
  bool antialias = false;
  std::optional<double> scale_depth{};
  std::optional<double> scale_height{};
  std::optional<double> scale_width{};

  template <class T>
  struct Inputs {
    T grad_dst{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "ResizeBackward",
                                       .parameters = Resize::signature.parameters,
                                       .inputs = {"grad_dst"},
                                       .outputs = {"grad_src"},
                                       .family = "image"};
};

}  // namespace tenon
