#pragma once

#include "common/math/arithmetic.h"
#include "tenon/layout.h"

// The geometry of an operator that works along one axis, such as Softmax, Cumsum or Sort. If
// `inner` is 1, each line is a contiguous row. Otherwise `inner` lines lie side by side, like the
// columns of a matrix, and a kernel can give each a vector lane or a thread.

namespace tenon::detail {

/// A contiguous tensor as [outer, length, inner], for an operator that works along one axis. A
/// line is the `length` elements along it, which lie `inner` apart. An empty tensor has no lines.
struct Lines {
  int64_t outer = 1, length = 1, inner = 1;

  Lines(const TensorLayout& layout, int axis) : length(layout.shape()[axis]) {
    if (layout.empty()) {
      outer = 0;
      return;
    }
    for (const int64_t extent : layout.shape().first(axis)) outer *= extent;
    inner = layout.numel() / outer / length;
  }

  TENON_HOST_DEVICE int64_t count() const { return outer * inner; }

  /// Where a line starts, in a tensor that has `extent` in place of `length`.
  TENON_HOST_DEVICE int64_t start(int64_t line, int64_t extent) const {
    return inner == 1 ? line * extent : line / inner * extent * inner + line % inner;
  }
  TENON_HOST_DEVICE int64_t start(int64_t line) const { return start(line, length); }
};

}  // namespace tenon::detail
