#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = the maximum of src in each bin of each box, as [K, C, bins down, bins across].
/// index = where in its plane each lies, as y * W + x in i32. It is optional: a hint asks for it.
///
/// `src` is [N, C, H, W], of floats. `boxes` is [K, 5], with rows (batch index, x1, y1, x2, y2). It
/// has the dtype of `src`, or is f32 beside 16-bit data. If `src` is channels-last, so are the
/// outputs.
///
/// As in torchvision, the corners are scaled and rounded to pixels, and both are included. A box of
/// n pixels, which is at least 1, is cut into m bins, of which bin i covers floor(i n / m) up to
/// ceil((i + 1) n / m). That is computed in f32, or in f64 for f64 data. A corner beyond 2^30
/// pixels from the origin is moved there.
///
/// A bin gives its first NaN, or else its first maximum. One that lies outside the image gives 0 at
/// index -1, and so do all the bins of a box with a NaN corner. A batch index is rounded toward
/// zero. One that is NaN or not in 0..N-1 is an IndexError, and its box has then given the same.
struct TENON_API RoiPool {
  Dims output_size{1};       ///< The bins down and across, or one value for both.
  double spatial_scale = 1;  ///< The pixels of `src` in one unit of `boxes`.

  template <class T>
  struct Inputs {
    T src{}, boxes{};
  };
  template <class T>
  struct Outputs {
    T dst{};
    std::optional<T> index{};
  };
  static constexpr Signature signature{.name = "RoiPool",
                                       .parameters = {"output_size", "spatial_scale"},
                                       .inputs = {"src", "boxes"},
                                       .outputs = {"dst", "index"},
                                       .backward = {"RoiPoolBackward"},
                                       .family = "image"};
};

/// The gradient of RoiPool: each element of `grad_dst` is added where `index` points, in the order
/// of the boxes. A hint gives the shape of `grad_src`.
///
/// Only the batch indices of `boxes` are read. A bad one is an IndexError, and its box has then
/// passed no gradient on. Nor does a value of `index` that lies outside the plane.
struct TENON_API RoiPoolBackward {
  template <class T>
  struct Inputs {
    T grad_dst{}, boxes{}, index{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "RoiPoolBackward",
                                       .inputs = {"grad_dst", "boxes", "index"},
                                       .outputs = {"grad_src"},
                                       .family = "image"};
};

}  // namespace tenon
