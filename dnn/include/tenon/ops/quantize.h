#pragma once

#include "tenon/operator.h"

// A float x stands for the level clamp(round(x / scale) + zero_point), and a level q for the float
// (q - zero_point) * scale. The quotient is rounded to nearest even before the zero point is added.
// Arithmetic is in f32, or in f64 for f64 data, and every backend gives the same bits.
//
// The shape of `scale` says which elements share a scale, as in ONNX:
//
//     [] or [1]        all of them
//     [n]              those with the same position along `axis`, whose extent is n
//     with block_size  each block of that many along `axis`; the last may be short. The shape is
//                      that of `src`, with the number of blocks on that axis
//
// `scale` is any float, and its values are not checked. `zero_point` has its shape, and is 0 if
// left out. It is clamped to the range of the levels.

namespace tenon {

/// dst = the level of each float of `src`, as i8 or u8.
///
/// Whatever is out of range saturates, infinity too. A quotient that is NaN counts as 0, and so
/// gives the zero point. That is of any integer dtype. A hint gives the dtype of `dst`, which by
/// default is i8 for a zero point of i8, and otherwise u8.
struct TENON_API Quantize {
  int axis = 1;
  int64_t block_size = 0;

  template <class T>
  struct Inputs {
    T src{}, scale{};
    std::optional<T> zero_point{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Quantize",
                                       .parameters = {"axis", "block_size"},
                                       .inputs = {"src", "scale", "zero_point"},
                                       .outputs = {"dst"},
                                       .family = "quantization"};
};

/// dst = the float of each level of `src`, which is i8 or u8.
///
/// `zero_point` is of any integer dtype. A hint gives the dtype of `dst`, by default that of
/// `scale`.
struct TENON_API Dequantize {
  int axis = 1;
  int64_t block_size = 0;

  template <class T>
  struct Inputs {
    T src{}, scale{};
    std::optional<T> zero_point{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Dequantize",
                                       .parameters = {"axis", "block_size"},
                                       .inputs = {"src", "scale", "zero_point"},
                                       .outputs = {"dst"},
                                       .family = "quantization"};
};

/// dst = the float of the level of each float of `src`, for training a model that will be
/// quantized. NaN stays NaN. `dst` may be `src`.
///
/// `zero_point` may be a float, which can be learned. It is rounded to nearest even. `in_range` is
/// a boolean for each element: whether its level needed no clamping.
struct TENON_API FakeQuantize {
  int axis = 1;
  int64_t block_size = 0;
  /// The range of the levels, both included, and within 2^23 of 0.
  int64_t lowest = -128, highest = 127;
  /// Multiplies by 1 / scale, as PyTorch does. Next to a tie, that can give the other level.
  bool by_reciprocal = false;

  template <class T>
  struct Inputs {
    T src{}, scale{};
    std::optional<T> zero_point{};
  };
  template <class T>
  struct Outputs {
    T dst{};
    std::optional<T> in_range{};
  };
  static constexpr Signature signature{
      .name = "FakeQuantize",
      .parameters = {"axis", "block_size", "lowest", "highest", "by_reciprocal"},
      .inputs = {"src", "scale", "zero_point"},
      .outputs = {"dst", "in_range"},
      .in_place = {"src"},
      .backward = {"FakeQuantizeBackward"},
      .family = "quantization"};
};

/// The gradients of FakeQuantize, as if rounding had the slope 1 (the straight-through estimator).
/// With t = src / scale and the level q, each element contributes `grad_dst` times:
///
///                      in range       clamped
///     grad_src         1              0
///     grad_scale       round(t) - t   q - zero_point
///     grad_zero_point  0              -scale
///
/// NaN counts as clamped, and makes `grad_scale` NaN. The last two are like their inputs, and only
/// a float zero point has one. `grad_src` may be `grad_dst`.
struct TENON_API FakeQuantizeBackward {
  int axis = 1;
  int64_t block_size = 0;
  int64_t lowest = -128, highest = 127;
  bool by_reciprocal = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, scale{};
    std::optional<T> zero_point{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
    std::optional<T> grad_scale{}, grad_zero_point{};
  };
  static constexpr Signature signature{
      .name = "FakeQuantizeBackward",
      .parameters = {"axis", "block_size", "lowest", "highest", "by_reciprocal"},
      .inputs = {"grad_dst", "src", "scale", "zero_point"},
      .outputs = {"grad_src", "grad_scale", "grad_zero_point"},
      .in_place = {"grad_dst"},
      .family = "quantization"};
};

}  // namespace tenon
