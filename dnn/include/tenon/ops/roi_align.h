#pragma once

#include "tenon/operator.h"

namespace tenon {

/// Cuts each box of an image into a grid of bins, and averages bilinear samples within each bin.
///
///     src    [N, C, H, W], of floats
///     boxes  [K, 5], each (image, x1, y1, x2, y2); like src or, beside 16-bit data, in f32
///     dst    [K, C, output_size...]
///
/// A sample that lies more than a pixel outside the image counts as 0. A box gives zeros if, once
/// scaled, it has a coordinate that is NaN or beyond 2^30. Only the samples inside the image take
/// any time, however large a box is. Their places are computed in f64.
///
/// A box's image is truncated to an integer. Outside 0..N-1, or if it is NaN, it is an IndexError,
/// and that box has then given zeros.
struct TENON_API RoiAlign {
  Dims output_size{};        ///< The rows and columns of bins, or one value for both.
  double spatial_scale = 1;  ///< Turns the coordinates of boxes into pixels of `src`.
  /// The samples along each side of a bin, up to 1024. With 0 or less, there are as many as that
  /// side has pixels, rounded up.
  int64_t sampling_ratio = -1;
  /// Whether the centre of pixel i is at i + 0.5. Otherwise it is at i, and a box is stretched to
  /// at least one pixel each way.
  bool aligned = false;

  template <class T>
  struct Inputs {
    T src{}, boxes{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "RoiAlign",
      .parameters = {"output_size", "spatial_scale", "sampling_ratio", "aligned"},
      .inputs = {"src", "boxes"},
      .outputs = {"dst"},
      .backward = {"RoiAlignBackward"},
      .family = "image"};
};

/// The gradient of RoiAlign for `src`, with the same parameters. A hint gives the shape of
/// `grad_src`, and `output_size` may be left out.
///
/// Each pixel adds up its boxes in their order, so the result is repeatable. After an IndexError,
/// the good boxes have passed their gradients on.
struct TENON_API RoiAlignBackward {
  Dims output_size{};
  double spatial_scale = 1;
  int64_t sampling_ratio = -1;
  bool aligned = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, boxes{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "RoiAlignBackward",
                                       .parameters = RoiAlign::signature.parameters,
                                       .inputs = {"grad_dst", "boxes"},
                                       .outputs = {"grad_src"},
                                       .family = "image"};
};

}  // namespace tenon
