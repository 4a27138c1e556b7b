#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst[b..., i..., :] = src[b..., index[b..., i..., :], :]
///
/// The last axis of `index` holds k coordinates into the axes of `src` that follow the batch axes,
/// so dst has the shape index.shape[:-1] + src.shape[batch_dims + k:]. k may be 0.
struct TENON_API GatherND {
  int batch_dims = 0;  ///< How many leading axes src and index share.
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T src{}, index{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "GatherND",
                                       .parameters = {"batch_dims", "bounds"},
                                       .inputs = {"src", "index"},
                                       .outputs = {"dst"},
                                       .backward = {"ScatterND"},
                                       .family = "indexing"};
};

}  // namespace tenon
