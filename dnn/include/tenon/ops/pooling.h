#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = the maximum or the average of each window of src, which is [N, C] and then one to three
/// spatial axes, of floats.
///
/// With `window`, windows slide. With `output_size` they adapt: of m over an extent n, window i
/// covers floor(i n / m) up to ceil((i + 1) n / m). With neither, one window covers all. Each list
/// has a value for every spatial axis, or one for them all.
///
/// For `max`, a hint asks for `index`, as i64 or i32: where in its flattened spatial axes the first
/// NaN lies, or else the first maximum. A window that holds only padding gives -inf at index -1, or
/// an average of 0.
struct TENON_API Pooling {
  enum class Mode : uint8_t { max, average };

  Mode mode = Mode::max;
  Dims window{};
  Dims stride{};    ///< By default, `window`.
  Dims padding{};   ///< For both sides, or twice as many: all those before, then all those after.
  Dims dilation{};  ///< By default, 1.
  /// Adds a last window that overhangs the padding, unless it would start past the end of `src`.
  bool ceil_mode = false;
  bool count_padding = true;  ///< Whether padding counts in the size that an average divides by.
  Dims output_size{};

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
    std::optional<T> index{};
  };
  static constexpr Signature signature{
      .name = "Pooling",
      .parameters = {"mode", "window", "stride", "padding", "dilation", "ceil_mode",
                     "count_padding", "output_size"},
      .inputs = {"src"},
      .outputs = {"dst", "index"},
      .backward = {"PoolingBackward"},
      .family = "pooling"};
};

constexpr std::array<std::string_view, 2> enum_names(Pooling::Mode /*tag*/) {
  return {"max", "average"};
}

/// The gradient of Pooling with the same parameters. A hint gives the shape of `grad_src`.
///
/// `max` needs `index`. It is compared and never followed: a value that is not in its own window
/// passes no gradient on.
struct TENON_API PoolingBackward {
  Pooling::Mode mode = Pooling::Mode::max;
  Dims window{};
  Dims stride{};
  Dims padding{};
  Dims dilation{};
  bool ceil_mode = false;
  bool count_padding = true;
  Dims output_size{};

  template <class T>
  struct Inputs {
    T grad_dst{};
    std::optional<T> index{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "PoolingBackward",
                                       .parameters = Pooling::signature.parameters,
                                       .inputs = {"grad_dst", "index"},
                                       .outputs = {"grad_src"},
                                       .family = "pooling"};
};

}  // namespace tenon
