#pragma once

#include "tenon/operator.h"

namespace tenon {

/// A 2-D convolution in which every tap of every window is moved by an offset of its own, as in
/// torchvision's `deform_conv2d`.
///
///     src     [N, C, H, W]
///     offset  [N, offset groups * taps * 2, dst's H, dst's W], in pixels: y and then x of each tap
///     weight  [O, C / groups, window's H, window's W]
///     mask    [N, offset groups * taps, dst's H, dst's W], a factor for each tap
///     bias    [O]
///     dst     [N, O, dst's H, dst's W], with the extents that Convolution would give
///
/// The shapes give the number of groups, and of offset groups: the equal stretches of the channels
/// that share their offsets. `src` is interpolated linearly, and is 0 outside, however far away. A
/// NaN offset makes the results that use it NaN.
///
/// All are floats of one dtype, but beside 16-bit data `offset`, `mask` and `bias` may each be f32.
/// Each list of parameters has a value for both spatial axes, or one for the two.
struct TENON_API DeformableConvolution {
  Dims stride{};    ///< By default, 1.
  Dims padding{};   ///< For both sides, or twice as many: all those before, then all those after.
  Dims dilation{};  ///< By default, 1.

  template <class T>
  struct Inputs {
    T src{}, offset{}, weight{};
    std::optional<T> mask{}, bias{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "DeformableConvolution",
                                       .parameters = {"stride", "padding", "dilation"},
                                       .inputs = {"src", "offset", "weight", "mask", "bias"},
                                       .outputs = {"dst"},
                                       .backward = {"DeformableConvolutionBackward"},
                                       .family = "convolution"};
};

/// The gradients of DeformableConvolution with the same parameters. A hint asks for each, and each
/// is like its input. `grad_mask` needs `mask`. `grad_bias` has the dtype of `src` or, by its hint,
/// f32 beside 16-bit data. A tap with a NaN offset adds nothing to `grad_src`.
struct TENON_API DeformableConvolutionBackward {
  Dims stride{};
  Dims padding{};
  Dims dilation{};

  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, offset{}, weight{};
    std::optional<T> mask{};
  };
  template <class T>
  struct Outputs {
    std::optional<T> grad_src{}, grad_offset{}, grad_weight{}, grad_mask{}, grad_bias{};
  };
  static constexpr Signature signature{
      .name = "DeformableConvolutionBackward",
      .parameters = DeformableConvolution::signature.parameters,
      .inputs = {"grad_dst", "src", "offset", "weight", "mask"},
      .outputs = {"grad_src", "grad_offset", "grad_weight", "grad_mask", "grad_bias"},
      .family = "convolution"};
};

}  // namespace tenon
