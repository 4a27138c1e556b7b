#pragma once

#include <cstdint>
#include <cstdlib>

#include "tenon/layout.h"

// Walking the elements of a tensor of any layout. Axes that continue one another in memory are
// merged, so a contiguous tensor of any rank becomes a single axis. A kernel then spends its time
// in long runs along the innermost axis, and works out coordinates only between them.

namespace tenon::detail {

/// A row-major index space with a stride along each axis, kept on the fewest axes.
struct Strided {
  Shape shape;
  Strides strides;
  int64_t size = 1;

  /// Adds an axis inside the others. It vanishes if its extent is 1, and merges with the previous
  /// one if it continues it.
  void push(int64_t extent, int64_t stride) {
    size *= extent;
    if (extent == 1) return;
    if (!shape.empty() && continues(strides.back(), extent, stride)) {
      shape.back() *= extent;
      strides.back() = stride;
    } else {
      shape.push_back(extent);
      strides.push_back(stride);
    }
  }

  static bool continues(int64_t outer_stride, int64_t extent, int64_t stride) {
    int64_t next = 0;
    return !__builtin_mul_overflow(extent, stride, &next) && next == outer_stride;
  }

  int rank() const { return shape.size(); }
  int64_t inner_extent() const { return shape.empty() ? 1 : shape.back(); }
  int64_t inner_stride() const { return shape.empty() ? 1 : strides.back(); }
  bool is_contiguous() const { return rank() <= 1 && inner_stride() == 1; }

  /// The axis with the smallest steps: the last, unless another that is not broadcast has smaller.
  int finest_axis() const {
    int finest = rank() - 1;
    for (int axis = 0; axis < rank(); ++axis) {
      if (strides[axis] != 0 && std::abs(strides[axis]) < std::abs(strides[finest])) finest = axis;
    }
    return finest;
  }

  /// The offset of the element at a row-major position below `size`.
  int64_t offset_at(int64_t position) const {
    int64_t offset = 0;
    for (int axis = rank() - 1; axis > 0; --axis) {
      offset += position % shape[axis] * strides[axis];
      position /= shape[axis];
    }
    return shape.empty() ? 0 : offset + position * strides[0];
  }
};

/// One index space over two tensors. Axes merge only where they do in both.
struct StridedPair {
  Strided src, dst;

  void push(int64_t extent, int64_t src_stride, int64_t dst_stride) {
    if (extent == 1) return;
    if (src.rank() > 0 && Strided::continues(src.strides.back(), extent, src_stride) &&
        Strided::continues(dst.strides.back(), extent, dst_stride)) {
      src.push(extent, src_stride);
      dst.push(extent, dst_stride);
    } else {
      push_apart(src, extent, src_stride);
      push_apart(dst, extent, dst_stride);
    }
  }

  /// The elements of two layouts of one shape, in the order in which `dst` lies in memory.
  static StridedPair for_copy(const TensorLayout& from, const TensorLayout& to) {
    StridedPair pair;
    for (const int64_t position : to.axis_order()) {
      const int axis = static_cast<int>(position);
      pair.push(to.shape()[axis], from.strides()[axis], to.strides()[axis]);
    }
    return pair;
  }

 private:
  static void push_apart(Strided& space, int64_t extent, int64_t stride) {
    space.size *= extent;
    space.shape.push_back(extent);
    space.strides.push_back(stride);
  }
};

/// Steps through the offsets of a non-empty Strided in row-major order, with no division.
class Cursor {
 public:
  Cursor(const Strided& space, int64_t position) : space_(space) {
    for (int axis = space.rank() - 1; axis >= 0 && position > 0; --axis) {
      at_[axis] = position % space.shape[axis];
      position /= space.shape[axis];
      offset_ += at_[axis] * space.strides[axis];
    }
  }

  int64_t offset() const { return offset_; }
  /// How many elements, this one included, remain along the innermost axis.
  int64_t run() const {
    return space_.rank() == 0 ? 1 : space_.shape.back() - at_[space_.rank() - 1];
  }

  /// Moves on by at most `run()` elements. Past the last one it starts again.
  void advance(int64_t steps = 1) {
    for (int axis = space_.rank() - 1; axis >= 0; --axis, steps = 1) {
      if (at_[axis] + steps < space_.shape[axis]) {
        at_[axis] += steps;
        offset_ += steps * space_.strides[axis];
        return;
      }
      offset_ -= at_[axis] * space_.strides[axis];
      at_[axis] = 0;
    }
  }

 private:
  const Strided& space_;
  std::array<int64_t, kMaxRank> at_{};
  int64_t offset_ = 0;
};

/// The coordinates of a row-major position in a non-empty shape.
inline Dims unravel(int64_t position, const Shape& shape) {
  Dims at = shape;
  for (int axis = shape.size() - 1; axis > 0; --axis) {
    at[axis] = position % shape[axis];
    position /= shape[axis];
  }
  if (!at.empty()) at[0] = position;
  return at;
}

}  // namespace tenon::detail
