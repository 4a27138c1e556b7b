#pragma once

#include "tenon/operator.h"

// In Tenon's order, NaN of either sign is largest, -0.0 equals 0.0, and equal elements keep their
// order in both directions. Values keep their bits.

namespace tenon {

/// values = src, sorted along `axis`. index = where on that axis each was, as i64.
struct TENON_API Sort {
  int axis = -1;
  bool descending = false;

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T values{}, index{};
  };
  static constexpr Signature signature{.name = "Sort",
                                       .parameters = {"axis", "descending"},
                                       .inputs = {"src"},
                                       .outputs = {"values", "index"},
                                       .backward = {"ScatterElements"},
                                       .family = "selection"};
};

/// The first `k` along `axis` of what Sort gives, descending if `largest`.
struct TENON_API TopK {
  int64_t k = 1;  ///< From 0 to the extent of the axis.
  int axis = -1;
  bool largest = true;

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T values{}, index{};
  };
  static constexpr Signature signature{.name = "TopK",
                                       .parameters = {"k", "axis", "largest"},
                                       .inputs = {"src"},
                                       .outputs = {"values", "index"},
                                       .backward = {"ScatterElements"},
                                       .family = "selection"};
};

}  // namespace tenon
