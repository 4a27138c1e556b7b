#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst[b] = how many elements of `index` equal b, as i64; or the sum of their `weights`.
///
/// `index` has any shape. `weights` has the same, and any dtype but boolean, which dst then takes.
/// After an IndexError, dst is all zeros.
struct TENON_API Bincount {
  int64_t bins = 0;
  Bounds bounds = Bounds::strict;  ///< Or skip. Bins never wrap.

  template <class T>
  struct Inputs {
    T index{};
    std::optional<T> weights{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Bincount",
                                       .parameters = {"bins", "bounds"},
                                       .inputs = {"index", "weights"},
                                       .outputs = {"dst"},
                                       .family = "indexing"};
};

}  // namespace tenon
