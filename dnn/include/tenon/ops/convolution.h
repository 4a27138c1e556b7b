#pragma once

#include "tenon/operator.h"

// Images are floats, [N, C] and then one to three spatial axes. `weight` is [O, C / groups] and
// then its window. Each list of parameters has a value for every spatial axis, or one for them all.
//
// An addend is like its output, which may replace it. Beside 16-bit images, `bias` may be f32, and
// so may an output, by a hint or by its addend. The result is rounded once, after the ReLU.
//
// A sum of no terms is 0. Whether an infinite or NaN weight spreads through padding depends on the
// kernel.

namespace tenon {

/// dst[n, o, p] = bias[o] + addend[n, o, p] + the sum, over the channels c of o's group and the
/// taps t, of weight[o, c, t] * src[n, c, p * stride + t * dilation - padding].
struct TENON_API Convolution {
  Dims stride{};    ///< By default, 1.
  Dims padding{};   ///< For both sides, or twice as many: all those before, then all those after.
  Dims dilation{};  ///< By default, 1.
  int64_t groups = 1;
  bool relu = false;  ///< Applied last.

  template <class T>
  struct Inputs {
    T src{}, weight{};
    std::optional<T> bias{}, addend{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "Convolution",
      .parameters = {"stride", "padding", "dilation", "groups", "relu"},
      .inputs = {"src", "weight", "bias", "addend"},
      .outputs = {"dst"},
      .in_place = {"addend"},
      .backward = {"ConvolutionBackwardData", "ConvolutionBackwardFilter"},
      .family = "convolution"};
};

/// The gradient of Convolution for `src`, which is also the transposed convolution. `bias`, [C], is
/// for that use, and `weight` is in PyTorch's order.
///
/// With a stride, several shapes of `grad_src` fit. It has that of `addend` or of a hint, or else
/// the smallest. That takes the place of PyTorch's `output_padding`.
struct TENON_API ConvolutionBackwardData {
  Dims stride{};
  Dims padding{};
  Dims dilation{};
  int64_t groups = 1;

  template <class T>
  struct Inputs {
    T grad_dst{}, weight{};
    std::optional<T> bias{}, addend{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "ConvolutionBackwardData",
                                       .parameters = {"stride", "padding", "dilation", "groups"},
                                       .inputs = {"grad_dst", "weight", "bias", "addend"},
                                       .outputs = {"grad_src"},
                                       .in_place = {"addend"},
                                       .backward = {"Convolution", "ConvolutionBackwardFilter"},
                                       .family = "convolution"};
};

/// The gradients of Convolution for `weight` and `bias`. `weight_addend` or a hint gives the shape
/// of `grad_weight`. `bias_addend` or a hint asks for `grad_bias`.
struct TENON_API ConvolutionBackwardFilter {
  Dims stride{};
  Dims padding{};
  Dims dilation{};
  int64_t groups = 1;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{};
    std::optional<T> weight_addend{}, bias_addend{};
  };
  template <class T>
  struct Outputs {
    T grad_weight{};
    std::optional<T> grad_bias{};
  };
  static constexpr Signature signature{
      .name = "ConvolutionBackwardFilter",
      .parameters = ConvolutionBackwardData::signature.parameters,
      .inputs = {"grad_dst", "src", "weight_addend", "bias_addend"},
      .outputs = {"grad_weight", "grad_bias"},
      .in_place = {"weight_addend", "bias_addend"},
      .family = "convolution"};
};

}  // namespace tenon
