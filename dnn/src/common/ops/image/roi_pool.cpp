#include "common/ops/image/roi_pool.h"

#include "common/dispatch/define.h"
#include "common/plans/image_order.h"

namespace tenon::detail {
namespace {

BoxPooling indexed_pooling(const char* name, const TensorLayout& src, const TensorLayout& boxes,
                           const Dims& output_size) {
  const BoxPooling pooling = box_pooling(name, src, boxes, output_size);
  require(fits_32_bits(std::max({pooling.pixels(), pooling.height, pooling.width})),
          "an index of i32 cannot count the pixels of {} {}", name, src);
  return pooling;
}

Dims bins_of(const TensorLayout& grad_dst) { return Dims(grad_dst.shape().from(2)); }

}  // namespace

auto Problem<RoiPool>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const Shape shape = indexed_pooling("src", src, in.boxes.layout, op.output_size).dst_shape();
  require_within("spatial_scale", op.spatial_scale, 0, std::numeric_limits<float>::max());
  OutputsOf<Op, TensorLayout> out{image_like(src, shape, src.dtype())};
  if (hints.index) out.index = image_like(src, shape, DType::i32);
  return out;
}

Problem<RoiPool>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : BoxPooling(box_pooling("src", in.src.layout, in.boxes.layout, op.output_size)),
      rule(batch_index_rule(Op::signature.name, boxes, "src", in.src.layout)) {
  channels_last = !in.src.layout.is_contiguous() || !out.dst.layout.is_contiguous();
}

auto Problem<RoiPoolBackward>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                      const HintsOf<Op>& hints) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& grad_dst = in.grad_dst.layout;
  require_rank("grad_dst", grad_dst, 4);
  require_float("grad_dst", grad_dst);
  require_like("index", in.index, grad_dst.shape(), {DType::i32});
  require(hints.grad_src.shape.has_value(), "a hint must give the shape of grad_src");
  const TensorLayout grad_src(*hints.grad_src.shape, grad_dst.dtype());
  const BoxPooling pooling =
      indexed_pooling("grad_src", grad_src, in.boxes.layout, bins_of(grad_dst));
  require_like("grad_dst", in.grad_dst, pooling.dst_shape(), {grad_dst.dtype()});
  return {image_like(grad_dst, grad_src.shape(), grad_dst.dtype())};
}

Problem<RoiPoolBackward>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                                  const OutputsOf<Op>& out)
    : BoxPooling(box_pooling("grad_src", out.grad_src.layout, in.boxes.layout,
                             bins_of(in.grad_dst.layout))),
      rule(batch_index_rule(Op::signature.name, boxes, "grad_src", out.grad_src.layout)) {
  channels_last = !out.grad_src.layout.is_contiguous() || !in.grad_dst.layout.is_contiguous();
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::RoiPool>;
template struct tenon::detail::Defined<tenon::RoiPoolBackward>;
