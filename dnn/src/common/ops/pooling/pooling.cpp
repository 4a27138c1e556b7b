#include "common/ops/pooling/pooling.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

Pooling forward_of(const PoolingBackward& op) {
  return {op.mode,     op.window,    op.stride,        op.padding,
          op.dilation, op.ceil_mode, op.count_padding, op.output_size};
}

void require_index_width(const PoolingShape& shape, DType dtype) {
  require(dtype != DType::i32 || fits_32_bits(shape.src_pixels()),
          "index of i32 cannot count {} pixels", shape.src_pixels());
}

}  // namespace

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

template struct tenon::detail::Defined<tenon::Pooling>;
template struct tenon::detail::Defined<tenon::PoolingBackward>;
