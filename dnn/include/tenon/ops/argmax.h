#pragma once

#include "tenon/operator.h"

namespace tenon {

/// index = the position along `axis` of the first NaN, or else of the first maximum, as i64.
///
/// An axis of extent 0 is a LayoutError.
struct TENON_API Argmax {
  int axis = -1;
  bool keepdims = false;

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T index{};
  };
  static constexpr Signature signature{.name = "Argmax",
                                       .parameters = {"axis", "keepdims"},
                                       .inputs = {"src"},
                                       .outputs = {"index"},
                                       .family = "selection"};
};

/// The same for the first NaN, or else the first minimum.
struct TENON_API Argmin {
  int axis = -1;
  bool keepdims = false;

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T index{};
  };
  static constexpr Signature signature{.name = "Argmin",
                                       .parameters = {"axis", "keepdims"},
                                       .inputs = {"src"},
                                       .outputs = {"index"},
                                       .family = "selection"};
};

}  // namespace tenon
