#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst[a..., i..., b...] = src[a..., index[i...], b...]
///
/// Take, index-select and embedding look-up. `index` has any rank, and its axes replace `axis`.
/// `dst` is deduced row-major, whatever the order of `src`.
struct TENON_API Gather {
  int axis = 0;
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T src{}, index{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Gather",
                                       .parameters = {"axis", "bounds"},
                                       .inputs = {"src", "index"},
                                       .outputs = {"dst"},
                                       .backward = {"Scatter"},
                                       .family = "indexing"};
};

/// dst[a..., i, b...] = src[a..., index[a..., i, b...], b...]
///
/// `index` has the rank of `src`, and off `axis` is no larger. `dst` has its shape.
struct TENON_API GatherElements {
  int axis = 0;
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T src{}, index{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "GatherElements",
                                       .parameters = {"axis", "bounds"},
                                       .inputs = {"src", "index"},
                                       .outputs = {"dst"},
                                       .backward = {"ScatterElements"},
                                       .family = "indexing"};
};

}  // namespace tenon
