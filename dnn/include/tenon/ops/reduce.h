#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst = `mode` of src over `axes`, plus `addend`. An empty list of axes reduces nothing.
///
/// dst has the dtype of src, except that `any` and `all` give boolean, and sums and products of
/// boolean give i64. A hint or `addend` can widen a 16-bit float to f32, or an integer to i64.
/// `addend` is for the sums and the mean, and `dst` may be it.
///
/// Of no elements, the sums are 0, the product is 1, `log_sum_exp` is -inf, `any` is false and
/// `all` is true.
struct TENON_API Reduce {
  enum class Mode : uint8_t {
    sum,
    mean,  ///< Of floats. That of nothing is NaN.
    product,
    max,  ///< NaN if any is. That of nothing is a LayoutError.
    min,
    sum_of_squares,
    log_sum_exp,  ///< Of floats.
    any,
    all,
  };

  Mode mode = Mode::sum;
  Axes axes = Axes::all();
  bool keepdims = false;  ///< Keep the reduced axes, with extent 1.

  template <class T>
  struct Inputs {
    T src{};
    std::optional<T> addend{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Reduce",
                                       .parameters = {"mode", "axes", "keepdims"},
                                       .inputs = {"src", "addend"},
                                       .outputs = {"dst"},
                                       .in_place = {"addend"},
                                       .backward = {"ReduceBackward"},
                                       .family = "reduction"};
};

constexpr std::array<std::string_view, 9> enum_names(Reduce::Mode /*tag*/) {
  return {"sum", "mean", "product", "max", "min", "sum_of_squares", "log_sum_exp", "any", "all"};
}

/// The gradient of Reduce, for floats. Ties for `max` or `min` share it equally.
///
/// `grad_dst` may be f32 beside a 16-bit `src`. For `sum` and `mean` the values of `src` are not
/// read, so any broadcast view of its shape will do. `max`, `min`, `product` and `log_sum_exp` take
/// several passes.
struct TENON_API ReduceBackward {
  Reduce::Mode mode = Reduce::Mode::sum;
  Axes axes = Axes::all();
  bool keepdims = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "ReduceBackward",
                                       .parameters = {"mode", "axes", "keepdims"},
                                       .inputs = {"grad_dst", "src"},
                                       .outputs = {"grad_src"},
                                       .family = "reduction"};
};

}  // namespace tenon
