#include "common/ops/image/roi_align.h"

#include "common/dispatch/define.h"
#include "common/plans/image_order.h"

namespace tenon::detail {
namespace {

/// A fixed count of samples takes its time wherever a box lies, so it has a limit.
constexpr int64_t kMostSamplingRatio = 1024;

/// Checks the arguments. `image` is src or its gradient, and `name` says which.
template <class Op>
BoxAlignment alignment_of(const Op& op, const Dims& output_size, const char* name,
                          const TensorLayout& image, const TensorLayout& boxes) {
  const BoxPooling pooling = box_pooling(name, image, boxes, output_size);
  require(pooling.height < kWindowLimit && pooling.width < kWindowLimit,
          "the spatial extents of {} {} must be below 2^30", name, image);
  require_within("spatial_scale", op.spatial_scale, 0, std::numeric_limits<float>::max());
  require(op.sampling_ratio <= kMostSamplingRatio, "sampling_ratio = {} is above {}",
          op.sampling_ratio, kMostSamplingRatio);
  return {pooling, op.spatial_scale, op.sampling_ratio, op.aligned};
}

template <class Op>
RoiAlignProblem roi_align_problem(const Op& op, const char* name, const TensorLayout& image,
                                  const TensorLayout& boxes, const TensorLayout& bins) {
  RoiAlignProblem problem{alignment_of(op, Dims(bins.shape().from(2)), name, image, boxes),
                          batch_index_rule(Op::signature.name, boxes.shape()[0], name, image)};
  problem.channels_last = !image.is_contiguous() || !bins.is_contiguous();
  problem.has_mixed_orders = is_channels_last(image) && !image.is_contiguous() &&
                             bins.is_contiguous() && !is_channels_last(bins);
  return problem;
}

}  // namespace

auto Problem<RoiAlign>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const Shape shape = alignment_of(op, op.output_size, "src", src, in.boxes.layout).dst_shape();
  return {image_like(src, shape, src.dtype())};
}

Problem<RoiAlign>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : RoiAlignProblem(
          roi_align_problem(op, "src", in.src.layout, in.boxes.layout, out.dst.layout)) {}

auto Problem<RoiAlignBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                       const HintsOf<Op>& hints) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& grad_dst = in.grad_dst.layout;
  require_rank("grad_dst", grad_dst, 4);
  require_float("grad_dst", grad_dst);
  require(hints.grad_src.shape.has_value(), "a hint must give the shape of grad_src");
  const TensorLayout grad_src(*hints.grad_src.shape, grad_dst.dtype());
  const Dims output_size = op.output_size.empty() ? Dims(grad_dst.shape().from(2)) : op.output_size;
  require_like("grad_dst", in.grad_dst,
               alignment_of(op, output_size, "grad_src", grad_src, in.boxes.layout).dst_shape(),
               {grad_dst.dtype()});
  return {image_like(grad_dst, grad_src.shape(), grad_dst.dtype())};
}

Problem<RoiAlignBackward>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : RoiAlignProblem(roi_align_problem(op, "grad_src", out.grad_src.layout, in.boxes.layout,
                                        in.grad_dst.layout)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::RoiAlign>;
template struct tenon::detail::Defined<tenon::RoiAlignBackward>;
