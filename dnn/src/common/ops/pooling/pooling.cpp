#include "common/ops/pooling/pooling.h"

#include "common/dispatch/operator_impl.h"
#include "common/dispatch/rules.h"
#include "common/plans/spatial.h"

namespace tenon::detail {
namespace {

Pooling forward_of(const PoolingBackward& op) {
  return {op.mode,     op.window,    op.stride,        op.padding,
          op.dilation, op.ceil_mode, op.count_padding, op.output_size};
}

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

void require_index_width(const PoolingShape& shape, DType dtype) {
  require(dtype != DType::i32 || fits_32_bits(shape.src_pixels()),
          "index of i32 cannot count {} pixels", shape.src_pixels());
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

auto Problem<Pooling>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const PoolingShape pooling(op, "src", src);
  const Shape shape = pooling.dst_shape(src.shape());
  if (!hints.index) return {src.dense_like(shape, src.dtype())};
  require(pooling.is_max, "mode {} gives no index", op.mode);
  const DType index_dtype = hints.index->dtype == DType::i32 ? DType::i32 : DType::i64;
  require_index_width(pooling, index_dtype);
  return {src.dense_like(shape, src.dtype()), src.dense_like(shape, index_dtype)};
}

Problem<Pooling>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : PoolingShape(op, "src", in.src.layout) {
  has_index = out.index.has_value();
  channels_last = !in.src.layout.is_contiguous() || !out.dst.layout.is_contiguous();
}

auto Problem<PoolingBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                      const HintsOf<Op>& hints) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& grad_dst = in.grad_dst.layout;
  require_float("grad_dst", grad_dst);
  require(in.index.has_value() == (op.mode == Pooling::Mode::max), "mode {} {} index", op.mode,
          in.index ? "takes no" : "needs");
  require_like("index", in.index, grad_dst.shape(), {DType::i32, DType::i64});
  require(hints.grad_src.shape.has_value(), "a hint must give the shape of grad_src");
  const Shape& shape = *hints.grad_src.shape;
  const PoolingShape pooling(forward_of(op), "grad_src", {shape, grad_dst.dtype()});
  require_like("grad_dst", in.grad_dst, pooling.dst_shape(shape), {grad_dst.dtype()});
  if (in.index) require_index_width(pooling, in.index->layout.dtype());
  return {grad_dst.dense_like(shape, grad_dst.dtype())};
}

Problem<PoolingBackward>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : PoolingShape(forward_of(op), "grad_src", out.grad_src.layout) {
  has_index = in.index.has_value();
  channels_last = !out.grad_src.layout.is_contiguous() || !in.grad_dst.layout.is_contiguous();
}

}  // namespace tenon::detail

template class tenon::Operator<tenon::Pooling>;
template class tenon::Operator<tenon::PoolingBackward>;
