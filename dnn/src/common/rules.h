#pragma once

#include <bitset>

#include "common/text.h"
#include "tenon/layout.h"
#include "tenon/parameters.h"

// Checks that many operators make of their arguments. Each throws LayoutError.

namespace tenon::detail {

using AxisSet = std::bitset<kMaxRank>;

/// `axis`, which may count from the end, as a position in 0..rank-1.
inline int resolve_axis(int64_t axis, const char* name, const TensorLayout& layout) {
  const int rank = layout.rank();
  require(axis >= -rank && axis < rank, "axis {} is out of range for {} {}", axis, name, layout);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

inline AxisSet resolve_axes(const Axes& axes, const char* name, const TensorLayout& layout) {
  if (axes.is_all()) return (1U << layout.rank()) - 1;
  AxisSet set;
  for (const int64_t given : axes.list()) {
    const int axis = resolve_axis(given, name, layout);
    require(!set[axis], "axes {} name axis {} of {} {} twice", axes, axis, name, layout);
    set[axis] = true;
  }
  return set;
}

inline int64_t resolve_capacity(std::optional<int64_t> capacity, int64_t worst_case) {
  require(capacity.value_or(0) >= 0, "capacity = {} is negative", capacity);
  return capacity.value_or(worst_case);
}

inline void require_index_dtype(const char* name, const TensorLayout& layout) {
  require(is_index(layout.dtype()), "{} {} must be i32 or i64", name, layout);
}

inline void require_rank(const char* name, const TensorLayout& layout, int rank) {
  require(layout.rank() == rank, "{} {} must have rank {}", name, layout, rank);
}

}  // namespace tenon::detail
