#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst[a..., 0, b...] = src[a..., index[a..., b...], b...]
///
/// `index` has the shape of `src` without `axis`; `dst` keeps that axis, with extent 1.
struct TENON_API IndexingOneHot {
  int axis = -1;
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T src{}, index{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "IndexingOneHot",
                                       .parameters = {"axis", "bounds"},
                                       .inputs = {"src", "index"},
                                       .outputs = {"dst"},
                                       .backward = {"IndexingSetOneHot"},
                                       .family = "indexing"};
};

/// dst = data, then dst[a..., index[a..., b...], b...] = sub[a..., 0, b...]
///
/// The converse of IndexingOneHot and, with `data` all zeros, its gradient. `dst` may be `data`,
/// and then nothing is copied. After an IndexError, dst equals data.
struct TENON_API IndexingSetOneHot {
  int axis = -1;
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T data{}, index{}, sub{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "IndexingSetOneHot",
                                       .parameters = {"axis", "bounds"},
                                       .inputs = {"data", "index", "sub"},
                                       .outputs = {"dst"},
                                       .in_place = {"data"},
                                       .backward = {"IndexingOneHot"},
                                       .family = "indexing"};
};

}  // namespace tenon
