#pragma once

#include <bitset>
#include <limits>

#include "common/core/text.h"
#include "tenon/parameters.h"
#include "tenon/tensor.h"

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

inline void require_float(const char* name, const TensorLayout& layout) {
  require(is_float(layout.dtype()), "{} {} must be a float", name, layout);
}

/// Refuses extents whose product overflows. A kernel may count its tasks by such a product even
/// where no tensor has that many elements.
inline void require_countable(const Shape& extents) {
  static_cast<void>(TensorLayout(extents, DType::f64));
}

/// `tensor` broadcasts to `shape`, and has one of one or two dtypes.
void require_broadcast(const char* name, const std::optional<ConstTensorND>& tensor,
                       const Shape& shape, std::initializer_list<DType> dtypes);

/// NaN and infinity are never within.
void require_within(const char* name, double value, double lowest,
                    double highest = std::numeric_limits<double>::max());

/// A tensor has this shape, and one of one or two dtypes.
void require_like(const char* name, const ConstTensorND& tensor, const Shape& shape,
                  std::initializer_list<DType> dtypes);

inline void require_like(const char* name, const std::optional<ConstTensorND>& tensor,
                         const Shape& shape, std::initializer_list<DType> dtypes) {
  if (tensor) require_like(name, *tensor, shape, dtypes);
}

template <class Tensor>
void require_scalar(const char* name, const Tensor& tensor, std::initializer_list<DType> dtypes) {
  require_like(name, tensor, Shape(), dtypes);
}

/// The tensors of a list are floats that are all computed in f32, or all in f64.
void require_one_precision(const char* name, std::span<const ConstTensorND> list);

}  // namespace tenon::detail
