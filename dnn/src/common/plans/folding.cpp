#include "common/plans/folding.h"

namespace tenon::detail {

TensorLayout Folding::deduce_dst(const TensorLayout& src, AxisSet axes, bool keepdims,
                                 DType dtype) {
  Shape shape;
  for (int axis = 0; axis < src.rank(); ++axis) {
    if (!axes[axis] || keepdims) shape.push_back(axes[axis] ? 1 : src.shape()[axis]);
  }
  return shape.size() == src.rank() ? src.dense_like(shape, dtype) : TensorLayout(shape, dtype);
}

Folding::Folding(const TensorLayout& src, AxisSet reduced_axes, const TensorLayout& dst)
    : axes(reduced_axes) {
  if (src.empty()) return;

  // Seen from src, dst is broadcast along the reduced axes. Only those have stride 0.
  Strides dst_strides;
  for (int axis = 0, dst_axis = 0; axis < src.rank(); ++axis) {
    dst_strides.push_back(axes[axis] ? 0 : dst.strides()[dst_axis]);
    if (!axes[axis] || dst.rank() == src.rank()) ++dst_axis;
  }
  StridedPair groups;
  for (const int64_t position : src.axis_order()) {
    const int axis = static_cast<int>(position);
    groups.push(src.shape()[axis], src.strides()[axis], dst_strides[axis]);
  }

  int outer = groups.src.rank();
  const auto next_is_reduced = [&] { return groups.dst.strides[outer - 1] == 0; };
  const auto take = [&] {
    --outer;
    return Axis{groups.src.shape[outer], groups.src.strides[outer], groups.dst.strides[outer]};
  };
  if (outer == 0) return;
  along_rows = next_is_reduced();
  (along_rows ? steps : lanes) = take();
  if (outer > 0 && next_is_reduced() != along_rows) (along_rows ? lanes : steps) = take();
  for (int i = 0; i < outer; ++i) {
    if (groups.dst.strides[i] == 0) {
      reduced.push(groups.src.shape[i], groups.src.strides[i]);
    } else {
      kept.push(groups.src.shape[i], groups.src.strides[i], groups.dst.strides[i]);
    }
  }
}

}  // namespace tenon::detail
