#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

// Each scatter is the converse of a gather and, adding into zeros, its gradient. In all of them:
//
// - `updates` has the shape that the gather would give, and the dtype of `data`; or it is 16-bit
//   while `data` is f32.
// - `reduction` takes in the value from `data`. With none, the last of several updates wins. 16-bit
//   data accumulates in f32 and rounds once.
// - The mean of n updates is the sum over n + 1. It is for floats, and for i32 and i64, which round
//   down. It makes a pass over all of `dst`, and may need a workspace of that size.
// - Otherwise, the workspace grows with the updates and not with `data`, whatever its layout. `dst`
//   may be `data`, and then only the updated elements are touched.
// - After an IndexError, dst equals data.

namespace tenon {

/// dst = data, then dst[b..., index[b..., i..., :], :] op= updates[b..., i..., :]
struct TENON_API ScatterND {
  int batch_dims = 0;  ///< How many leading axes data and index share.
  Reduction reduction = Reduction::none;
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T data{}, index{}, updates{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "ScatterND",
                                       .parameters = {"batch_dims", "reduction", "bounds"},
                                       .inputs = {"data", "index", "updates"},
                                       .outputs = {"dst"},
                                       .in_place = {"data"},
                                       .backward = {"GatherND"},
                                       .family = "indexing"};
};

/// dst = data, then dst[a..., index[i...], b...] op= updates[a..., i..., b...]
///
/// With `add`, it is index-add and the gradient of an embedding.
struct TENON_API Scatter {
  int axis = 0;
  Reduction reduction = Reduction::none;
  Bounds bounds = Bounds::wrap;
  /// A position on `axis` that takes no updates. It may count from the end.
  std::optional<int64_t> padding_index{};

  template <class T>
  struct Inputs {
    T data{}, index{}, updates{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "Scatter",
      .parameters = {"axis", "reduction", "bounds", "padding_index"},
      .inputs = {"data", "index", "updates"},
      .outputs = {"dst"},
      .in_place = {"data"},
      .backward = {"Gather"},
      .family = "indexing"};
};

/// dst = data, then dst[a..., index[a..., i, b...], b...] op= updates[a..., i, b...]
struct TENON_API ScatterElements {
  int axis = 0;
  Reduction reduction = Reduction::none;
  Bounds bounds = Bounds::wrap;

  template <class T>
  struct Inputs {
    T data{}, index{}, updates{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "ScatterElements",
                                       .parameters = {"axis", "reduction", "bounds"},
                                       .inputs = {"data", "index", "updates"},
                                       .outputs = {"dst"},
                                       .in_place = {"data"},
                                       .backward = {"GatherElements"},
                                       .family = "indexing"};
};

}  // namespace tenon
