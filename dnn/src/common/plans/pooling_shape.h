#pragma once

#include "common/plans/windows.h"
#include "tenon/ops/pooling.h"

// The checked geometry of a pooling or its gradient. Images with one or two spatial axes gain
// leading axes of extent 1, so kernels are written for three only.

namespace tenon::detail {

/// The windows along the depth, the height and the width, and the sizes of the other axes.
struct PoolingShape {
  /// Checks the parameters against the shape of src.
  PoolingShape(const Pooling& op, const char* name, const TensorLayout& src);

  Shape dst_shape(const Shape& src) const;
  TENON_HOST_DEVICE int64_t src_pixels() const {
    return axes[0].extent * axes[1].extent * axes[2].extent;
  }
  TENON_HOST_DEVICE int64_t dst_pixels() const {
    return axes[0].count * axes[1].count * axes[2].count;
  }

  Windows axes[3];
  int64_t samples, channels;
  bool is_max;
  bool has_index = false;
  /// Whether the images are channels-last once they have the layouts that kPoolingPacking asks for.
  bool channels_last = false;
  DType dtype;
};

}  // namespace tenon::detail
