#pragma once

#include "tenon/operator.h"

namespace tenon {

/// Rotary position embedding: turns each pair (x, y) of a vector to (x cos - y sin, x sin + y cos).
///
///     src, dst   [batch, heads, time, dim], with any strides
///     cos, sin   [table rows, pairs], like src or, beside 16-bit data, in f32
///     positions  [batch, time], as i32 or i64; or anything that broadcasts to that
///
/// A vector takes the row of the tables at its position, which by default is its time. Dimensions
/// from 2 * pairs on are copied. `dst` may be `src`. A position outside the tables is an
/// IndexError, and its vectors have then been copied.
struct TENON_API Rope {
  /// Whether pair i is dimensions 2 i and 2 i + 1. Otherwise it is i and pairs + i.
  bool interleaved = false;
  bool inverse = false;  ///< Turns the other way, which gives the gradient.

  template <class T>
  struct Inputs {
    T src{}, cos{}, sin{};
    std::optional<T> positions{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Rope",
                                       .parameters = {"interleaved", "inverse"},
                                       .inputs = {"src", "cos", "sin", "positions"},
                                       .outputs = {"dst"},
                                       .in_place = {"src"},
                                       .backward = {"Rope"},
                                       .family = "attention"};
};

}  // namespace tenon
