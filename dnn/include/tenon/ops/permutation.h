#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = the numbers 0..size-1 in a random order, the same on every backend. Gather with it to
/// shuffle a tensor. `seed` and `offset` are as for Random.
///
/// Up to a size of 256 it is Fisher and Yates's shuffle, in which all orders are equally likely.
/// Beyond that there are far more orders than seeds, and the seed picks one by keying a cipher on
/// 0..size-1, which needs no workspace.
///
/// A hint gives the dtype: i32, or by default i64.
struct TENON_API Permutation {
  int64_t size = 0;
  uint64_t seed = 0;

  template <class T>
  struct Inputs {
    std::optional<T> offset{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Permutation",
                                       .parameters = {"size", "seed"},
                                       .inputs = {"offset"},
                                       .outputs = {"dst"},
                                       .family = "random"};
};

}  // namespace tenon
