#pragma once

#include "tenon/operator.h"

namespace tenon {

/// Draws one position from each row of `logits`, by softmax(logits / temperature) along the last
/// axis. `index` is i64, in the shape of the other axes. The rows are never sorted.
///
/// The filters apply in the order of their declaration, each to what the last has kept. Each keeps
/// the largest logit, and keeps or drops equal logits together. A row that is all -inf, is empty or
/// has a NaN gives -1.
///
/// It draws from `seed` and the i64 scalar `offset` as Random does. Probabilities are fixed-point
/// numbers, so every backend makes the same draws. They are right to one part in 10^4, plus 2^-31
/// of the largest.
struct TENON_API Sample {
  uint64_t seed = 0;
  double temperature = 1;          ///< At 0, it gives the first of the largest logits.
  std::optional<int64_t> top_k{};  ///< Keeps this many of the largest logits.
  double top_p = 1;  ///< Keeps the fewest of the largest whose probabilities reach this sum.
  double min_p = 0;  ///< Keeps those with at least this share of the largest probability.

  template <class T>
  struct Inputs {
    T logits{};
    std::optional<T> offset{};
  };
  template <class T>
  struct Outputs {
    T index{};
  };
  static constexpr Signature signature{
      .name = "Sample",
      .parameters = {"seed", "temperature", "top_k", "top_p", "min_p"},
      .inputs = {"logits", "offset"},
      .outputs = {"index"},
      .family = "random"};
};

}  // namespace tenon
