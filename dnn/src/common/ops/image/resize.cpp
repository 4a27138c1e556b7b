#include "common/ops/image/resize.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/plans/image_order.h"

namespace tenon::detail {
namespace {

bool has_scale(const Resize& op) {
  return op.scale || op.scale_depth || op.scale_height || op.scale_width;
}

/// The scale of an axis of an image of this rank.
std::optional<double> scale_of_axis(const Resize& op, int axis, int rank) {
  const std::optional<double> own =
      std::array{op.scale_width, op.scale_height, op.scale_depth}[rank - 1 - axis];
  return own ? own : op.scale;
}

/// The Resize of which `op` is the gradient.
Resize resize_of(const ResizeBackward& op, const TensorLayout& grad_dst) {
  Resize forward{op.mode,      op.size,        op.scale,        op.align_corners,
                 op.antialias, op.scale_depth, op.scale_height, op.scale_width};
  if (op.size.empty() && !has_scale(forward)) forward.size = Dims(grad_dst.shape().from(2));
  return forward;
}

void require_resizable(const Resize& op, const char* name, const TensorLayout& src) {
  require_image(name, src);
  const int axes = src.rank() - 2;
  for (const int64_t extent : src.shape().from(2)) {
    require(extent >= 1 && extent < kWindowLimit,
            "the spatial extents of {} {} must lie from 1 up to 2^30", name, src);
  }
  const bool interpolates = op.mode == Resize::Mode::linear || op.mode == Resize::Mode::cubic;
  require(interpolates || !op.align_corners, "mode {} takes no align_corners", op.mode);
  require(interpolates || !op.antialias, "mode {} takes no antialias", op.mode);
  require(op.size.empty() == has_scale(op), "give either size or a scale");
  require_per_axis("size", op.size, 1, axes);
  require(axes >= 3 || !op.scale_depth, "{} {} has no axis for scale_depth", name, src);
  require(axes >= 2 || !op.scale_height, "{} {} has no axis for scale_height", name, src);
}

/// Checks the parameters, and gives the shape of dst. `src` is the image or its gradient.
Shape resized_shape(const Resize& op, const char* name, const TensorLayout& src) {
  require_resizable(op, name, src);
  Shape shape = src.shape();
  for (int axis = 2; axis < src.rank(); ++axis) {
    if (!op.size.empty()) {
      shape[axis] = value_for(op.size, axis - 2, 1);
      continue;
    }
    const std::optional<double> scale = scale_of_axis(op, axis, src.rank());
    require(scale.has_value(), "axis {} of {} {} has no scale", axis, name, src);
    shape[axis] = cast<int64_t>(static_cast<double>(shape[axis]) * scale.value_or(0));
    require(shape[axis] >= 1 && shape[axis] < kWindowLimit,
            "a scale of {} must give axis {} of {} {} an extent from 1 up to 2^30", scale, axis,
            name, src);
  }
  return shape;
}

ResizedAxis resized_axis(const Resize& op, int64_t from, int64_t to, std::optional<double> scale) {
  ResizedAxis axis{.from = from, .to = to};
  if (from == to) return axis;
  axis.mode = op.mode;
  axis.antialias = op.antialias;
  axis.numerator = static_cast<double>(from);
  axis.denominator = static_cast<double>(to);
  if (op.align_corners) {
    axis.numerator = to == 1 ? 0 : axis.numerator - 1;
    axis.denominator = std::max(axis.denominator - 1, 1.0);
  } else if (scale && axis.numerator * *scale != axis.denominator) {
    // Otherwise the extents give the same step, and give it exactly.
    axis.numerator = 1;
    axis.denominator = *scale;
  }
  const bool joins_corners =
      op.mode == Resize::Mode::nearest || (op.align_corners && !op.antialias);
  axis.shift = joins_corners ? 0 : 0.5;
  if (op.antialias) axis.stretch = std::max(axis.step(), 1.0);
  return axis;
}

Resampling resampling_of(const Resize& op, const TensorLayout& src, const TensorLayout& dst,
                         bool is_gradient) {
  Resampling plan;
  plan.dtype = src.dtype();
  plan.only_copies = !is_gradient;
  if (src.empty()) return plan;
  const Shape& shape = src.shape();
  plan.channels = src.is_contiguous() && dst.is_contiguous() ? 1 : shape[1];
  plan.planes = shape[0] * shape[1] / plan.channels;
  const std::array maps = {&plan.width, &plan.height, &plan.depth};
  for (int axis = 2; axis < src.rank(); ++axis) {
    AxisMap& map = *maps[src.rank() - 1 - axis];
    map = {resized_axis(op, shape[axis], dst.shape()[axis], scale_of_axis(op, axis, src.rank())),
           is_gradient};
    map.axis.is_quantized = plan.dtype == DType::u8;
    plan.only_copies = plan.only_copies && map.axis.is_nearest();
  }
  return plan;
}

}  // namespace

auto Problem<Resize>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  require(is_float(src.dtype()) || src.dtype() == DType::u8, "src {} must be a float or u8", src);
  return {image_like(src, resized_shape(op, "src", src), src.dtype())};
}

Problem<Resize>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Resampling(resampling_of(op, in.src.layout, out.dst.layout, /*is_gradient=*/false)) {}

auto Problem<ResizeBackward>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& grad_dst = in.grad_dst.layout;
  require_float("grad_dst", grad_dst);
  require_image("grad_dst", grad_dst);
  require(hints.grad_src.shape.has_value(), "a hint must give the shape of grad_src");
  const TensorLayout grad_src(*hints.grad_src.shape, grad_dst.dtype());
  require_rank("grad_src", grad_src, grad_dst.rank());
  require_like("grad_dst", in.grad_dst,
               resized_shape(resize_of(op, grad_dst), "grad_src", grad_src), {grad_dst.dtype()});
  return {image_like(grad_dst, grad_src.shape(), grad_dst.dtype())};
}

Problem<ResizeBackward>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Resampling(resampling_of(resize_of(op, in.grad_dst.layout), out.grad_src.layout,
                               in.grad_dst.layout, /*is_gradient=*/true)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Resize>;
template struct tenon::detail::Defined<tenon::ResizeBackward>;
