#pragma once

#include "tenon/operator.h"

namespace tenon {

/// values = the elements of src where mask != 0, in row-major logical order.
/// index = their flat positions in that order, as i64. It is optional: a hint asks for it.
/// count = how many there are, as an i64 scalar, even when that exceeds the capacity.
///
/// `mask` has any dtype, and broadcasts to the shape of `src`.
struct TENON_API CondTake {
  std::optional<int64_t> capacity{};  ///< The length of the bounded form; by default, src's size.
  int64_t fill_value = -1;            ///< Pads `index`. Zeros pad `values`.

  template <class T>
  struct Inputs {
    T src{}, mask{};
  };
  template <class T>
  struct Outputs {
    T values{};
    std::optional<T> index{};
    T count{};
  };
  static constexpr Signature signature{.name = "CondTake",
                                       .parameters = {"capacity", "fill_value"},
                                       .inputs = {"src", "mask"},
                                       .outputs = {"values", "index", "count"},
                                       .capacity = "capacity",
                                       .family = "selection"};
};

}  // namespace tenon
