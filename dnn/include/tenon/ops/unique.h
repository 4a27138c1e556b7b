#pragma once

#include "tenon/operator.h"

namespace tenon {

/// values = the distinct elements of src, in Sort's order, each with the bits of its first
///          occurrence. All NaNs are one value, and so are the two zeros.
/// inverse = for each element of flattened src, the position of its value, as i64.
/// counts = how often each value occurs, as i64.
/// count = how many values there are, as an i64 scalar, even when that exceeds the capacity.
///
/// The bounded form pads `values` and `counts` with zeros. Its `inverse` is always whole.
struct TENON_API Unique {
  std::optional<int64_t> capacity{};  ///< The length of the bounded form; by default, src's size.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T values{}, inverse{}, counts{}, count{};
  };
  static constexpr Signature signature{.name = "Unique",
                                       .parameters = {"capacity"},
                                       .inputs = {"src"},
                                       .outputs = {"values", "inverse", "counts", "count"},
                                       .capacity = "capacity",
                                       .family = "selection"};
};

}  // namespace tenon
