#pragma once

#include "common/core/text.h"
#include "tenon/layout.h"

// Images, and parameters that have a value for each of their spatial axes or one for them all.

namespace tenon::detail {

inline void require_image(const char* name, const TensorLayout& layout) {
  require(layout.rank() >= 3 && layout.rank() <= 5, "{} {} must be [N, C] and 1 to 3 spatial axes",
          name, layout);
}

/// This keeps all the arithmetic on windows within 64 bits.
inline constexpr int64_t kWindowLimit = 1 << 30;

inline void require_per_axis(const char* name, const Dims& values, int64_t lowest, int axes,
                             int sides = 1) {
  require(values.size() <= 1 || values.size() == axes || values.size() == axes * sides,
          "{} = {} does not suit {} spatial axes", name, values, axes);
  for (const int64_t value : values) {
    require(value >= lowest && value < kWindowLimit, "{} = {} must lie from {} up to 2^30", name,
            values, lowest);
  }
}

inline int64_t value_for(const Dims& values, int axis, int64_t otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : axis];
}

inline int64_t padding_after(const Dims& padding, int axis, int axes) {
  return padding.size() == 2 * axes ? padding[axes + axis] : value_for(padding, axis, 0);
}

/// The dense layout with axis 1 innermost, and the others in order.
inline TensorLayout channels_last(const Shape& shape, DType dtype) {
  if (shape.size() < 3) return {shape, dtype};
  Shape in_memory = shape.without(1);
  in_memory.push_back(shape[1]);
  Dims order = {0, -1};
  for (int axis = 2; axis < shape.size(); ++axis) order.push_back(axis - 1);
  return TensorLayout(in_memory, dtype).permute(order);
}

inline bool is_channels_last(const TensorLayout& layout) {
  return layout.is_equivalent(channels_last(layout.shape(), layout.dtype()));
}

}  // namespace tenon::detail
