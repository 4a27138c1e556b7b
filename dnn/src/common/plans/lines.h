#pragma once

#include <algorithm>
#include <utility>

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

  /// The lines of a dense tensor, numbered in the order in which they lie in memory.
  static Lines in_memory(const TensorLayout& layout, int axis) {
    if (layout.is_contiguous()) return {layout, axis};
    const Dims order = layout.axis_order();
    return {layout.permute(order),
            static_cast<int>(std::find(order.begin(), order.end(), axis) - order.begin())};
  }

  /// Whether a tensor would be row-major but for the place of `axis`, as channels-last is for the
  /// channels. Its lines then lie in memory in the order of a row-major tensor's.
  static bool has_only_axis_moved(const TensorLayout& layout, int axis) {
    if (layout.is_contiguous() || !layout.is_dense()) return false;
    int64_t last = -1;
    for (const int64_t other : layout.axis_order()) {
      if (other == axis || layout.shape()[static_cast<int>(other)] == 1) continue;
      if (other < std::exchange(last, other)) return false;
    }
    return true;
  }

  TENON_HOST_DEVICE int64_t count() const { return outer * inner; }

  /// Where a line starts, in a tensor that has `extent` in place of `length`.
  TENON_HOST_DEVICE int64_t start(int64_t line, int64_t extent) const {
    return inner == 1 ? line * extent : line / inner * extent * inner + line % inner;
  }
  TENON_HOST_DEVICE int64_t start(int64_t line) const { return start(line, length); }
};

/// The `declines` of a kernel that takes its input as it lies, if only the axis has moved.
template <class Problem>
const char* unless_axis_moved(const Problem& problem) {
  return problem.has_only_axis_moved ? nullptr
                                     : "it is for a tensor that is row-major but for its axis";
}

}  // namespace tenon::detail
