#include "common/plans/pooling_shape.h"

#include "common/dispatch/rules.h"
#include "common/plans/spatial.h"

namespace tenon::detail {
namespace {

Windows windows_of(const Pooling& op, int axis, const char* name, const TensorLayout& src) {
  const int axes = src.rank() - 2;
  Windows windows{.extent = src.shape()[2 + axis], .count_padding = op.count_padding};
  require(windows.extent > 0, "axis {} of {} {} is empty", 2 + axis, name, src);
  if (op.window.empty()) {
    windows.adaptive = true;
    windows.count = value_for(op.output_size, axis, 1);
    require(windows.extent <= INT64_MAX / windows.count, "output_size = {} is too large for {} {}",
            op.output_size, name, src);
    return windows;
  }
  windows.size = value_for(op.window, axis, 1);
  windows.stride = value_for(op.stride, axis, windows.size);
  windows.dilation = value_for(op.dilation, axis, 1);
  windows.before = value_for(op.padding, axis, 0);
  windows.after = padding_after(op.padding, axis, axes);
  const int64_t reach = (windows.size - 1) * windows.dilation + 1;
  const int64_t room = windows.before + windows.extent + windows.after - reach +
                       (op.ceil_mode ? windows.stride - 1 : 0);
  require(room >= 0, "a window that spans {} does not fit axis {} of {} {} and its padding", reach,
          2 + axis, name, src);
  windows.count = room / windows.stride + 1;
  if (op.ceil_mode && (windows.count - 1) * windows.stride >= windows.before + windows.extent) {
    --windows.count;
  }
  return windows;
}

}  // namespace

PoolingShape::PoolingShape(const Pooling& op, const char* name, const TensorLayout& src)
    : samples(src.shape()[0]),
      channels(src.shape()[1]),
      is_max(op.mode == Pooling::Mode::max),
      dtype(src.dtype()) {
  require_image(name, src);
  require_float(name, src);
  const int spatial = src.rank() - 2;
  require_per_axis("window", op.window, 1, spatial);
  require_per_axis("stride", op.stride, 1, spatial);
  require_per_axis("padding", op.padding, 0, spatial, 2);
  require_per_axis("dilation", op.dilation, 1, spatial);
  require_per_axis("output_size", op.output_size, 1, spatial);
  require(op.window.empty() || op.output_size.empty(), "give window or output_size, not both");
  require(!op.window.empty() || (op.stride.empty() && op.padding.empty() && op.dilation.empty()),
          "stride, padding and dilation need a window");
  for (int axis = 0; axis < spatial; ++axis)
    axes[3 - spatial + axis] = windows_of(op, axis, name, src);
}

Shape PoolingShape::dst_shape(const Shape& src) const {
  Shape shape = src;
  for (int axis = 2; axis < src.size(); ++axis) shape[axis] = axes[3 - src.size() + axis].count;
  return shape;
}

}  // namespace tenon::detail
