#pragma once

#include "tenon/operator.h"

namespace tenon {

enum class CoordinateOrder : uint8_t {
  by_dimension,  ///< [rank, n]: a row for each axis.
  by_element,    ///< [n, rank]: a row for each element, as GatherND takes them.
};

constexpr std::array<std::string_view, 2> enum_names(CoordinateOrder /*tag*/) {
  return {"by_dimension", "by_element"};
}

/// index = the coordinates of the elements with src != 0, in row-major logical order.
/// count = how many there are, as an i64 scalar, even when that exceeds the capacity.
///
/// NaN and denormals are non-zero; -0.0 is zero. A scalar `src` gives an `index` of [0, 1] or [0,
/// 0]. To gather with the padded index of the bounded form, use `Bounds::skip`.
struct TENON_API NonZero {
  DType index_dtype = DType::i64;  ///< Or i32, if every extent and `fill_value` fit.
  CoordinateOrder order = CoordinateOrder::by_dimension;
  std::optional<int64_t> capacity{};  ///< The n of the bounded form; by default, src's size.
  int64_t fill_value = -1;            ///< Pads the bounded form.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T index{}, count{};
  };
  static constexpr Signature signature{
      .name = "NonZero",
      .parameters = {"index_dtype", "order", "capacity", "fill_value"},
      .inputs = {"src"},
      .outputs = {"index", "count"},
      .capacity = "capacity",
      .family = "indexing"};
};

}  // namespace tenon
