#pragma once

#include "tenon/operator.h"

namespace tenon {

/// index = where each of `values` would be inserted into `sorted`: how many elements are less than
/// it.
///
/// `sorted` ascends along its last axis, in the order of Sort, so NaN is largest. If it is a
/// vector, `values` may have any shape. Otherwise they have the same leading axes, and each row of
/// `values` is looked up in its own row. They have one dtype, and `index` is i64, or by a hint i32.
///
/// If `sorted` is not in order, the result is some position from 0 to its length.
struct TENON_API SearchSorted {
  bool right = false;  ///< Counts the equal elements too.

  template <class T>
  struct Inputs {
    T sorted{}, values{};
  };
  template <class T>
  struct Outputs {
    T index{};
  };
  static constexpr Signature signature{.name = "SearchSorted",
                                       .parameters = {"right"},
                                       .inputs = {"sorted", "values"},
                                       .outputs = {"index"},
                                       .family = "selection"};
};

}  // namespace tenon
