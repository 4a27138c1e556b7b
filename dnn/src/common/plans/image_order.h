#pragma once

#include "common/plans/spatial.h"

namespace tenon::detail {

/// A dense layout for `shape`: channels-last if the channels of `model` lie side by side, and
/// otherwise row-major. Unlike `dense_like`, it stays so where an axis of extent 1 grows.
inline TensorLayout image_like(const TensorLayout& model, const Shape& shape, DType dtype) {
  const bool has_channels_inside = !model.is_contiguous() && model.rank() >= 3 &&
                                   model.shape()[1] > 1 && model.strides()[1] == 1;
  return has_channels_inside ? channels_last(shape, dtype) : TensorLayout(shape, dtype);
}

}  // namespace tenon::detail
