#pragma once

#include "common/plans/windows.h"
#include "tenon/ops/pooling.h"

namespace tenon::detail {

/// Either direction, always on three spatial axes: the first ones may be of extent 1.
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
  bool channels_last = false;  ///< Under kPoolingPacking.
  DType dtype;
};

}  // namespace tenon::detail
