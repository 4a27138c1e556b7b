#include "common/ops/convolution/convolution.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/plans/spatial.h"

namespace tenon::detail {
namespace {

template <class Op>
Convolution forward_of(const Op& op) {
  return {op.stride, op.padding, op.dilation, op.groups};
}

/// Checks the parameters, and a pair of operands.
Sliding sliding_of(const Convolution& op, const char* name, const TensorLayout& image,
                   const char* other_name, const TensorLayout& other) {
  require_image(name, image);
  require_float(name, image);
  require(other.dtype() == image.dtype() && other.rank() == image.rank(),
          "{} {} must have the dtype and the rank of {} {}", other_name, other, name, image);
  const int axes = image.rank() - 2;
  require_per_axis("stride", op.stride, 1, axes);
  require_per_axis("padding", op.padding, 0, axes, 2);
  require_per_axis("dilation", op.dilation, 1, axes);
  require(op.groups >= 1, "groups = {} must be positive", op.groups);
  Sliding sliding{{}, {}, {}, {}, op.groups};
  for (int axis = 0; axis < axes; ++axis) {
    sliding.stride.push_back(value_for(op.stride, axis, 1));
    sliding.dilation.push_back(value_for(op.dilation, axis, 1));
    sliding.before.push_back(value_for(op.padding, axis, 0));
    sliding.after.push_back(padding_after(op.padding, axis, axes));
  }
  return sliding;
}

/// The extent of src that one window spans.
int64_t reach_of(const Sliding& sliding, const Shape& weight, int axis) {
  const int64_t taps = weight[2 + axis];
  require(taps >= 1 && taps < kWindowLimit, "the window of weight {} must lie from 1 up to 2^30",
          weight);
  return (taps - 1) * sliding.dilation[axis] + 1;
}

Shape dst_shape(const Sliding& sliding, const Shape& src, const Shape& weight) {
  require(weight.size() == src.size(), "weight {} must have the rank of src {}", weight, src);
  require(weight[0] % sliding.groups == 0,
          "groups = {} does not divide the {} filters of weight {}", sliding.groups, weight[0],
          weight);
  require(src[1] % sliding.groups == 0 && src[1] / sliding.groups == weight[1],
          "src {} has {} channels, but weight {} takes {} in each of {} groups", src, src[1],
          weight, weight[1], sliding.groups);
  Shape shape = {src[0], weight[0]};
  for (int axis = 0; axis + 2 < src.size(); ++axis) {
    require(src[2 + axis] < INT64_MAX / 2, "axis {} of src {} is too long", 2 + axis, src);
    const int64_t reach = reach_of(sliding, weight, axis);
    const int64_t room = sliding.before[axis] + src[2 + axis] + sliding.after[axis] - reach;
    require(room >= 0, "a window that spans {} does not fit axis {} of src {} and its padding",
            reach, 2 + axis, src);
    shape.push_back(room / sliding.stride[axis] + 1);
  }
  return shape;
}

Shape smallest_src_shape(const Sliding& sliding, const Shape& dst, const Shape& weight) {
  require(weight[1] <= INT64_MAX / sliding.groups, "groups = {} is too large", sliding.groups);
  Shape shape = {dst[0], weight[1] * sliding.groups};
  for (int axis = 0; axis + 2 < dst.size(); ++axis) {
    require(dst[2 + axis] < INT64_MAX / 2 / sliding.stride[axis],
            "axis {} of grad_dst {} is too long", 2 + axis, dst);
    const int64_t padded =
        (dst[2 + axis] - 1) * sliding.stride[axis] + reach_of(sliding, weight, axis);
    shape.push_back(std::max<int64_t>(padded - sliding.before[axis] - sliding.after[axis], 0));
  }
  return shape;
}

/// An output in the order of its addend, or else of an image.
TensorLayout output_like(const TensorLayout& image, const Shape& shape, const char* addend_name,
                         const std::optional<ConstTensorND>& addend, std::optional<DType> hinted) {
  require_like(addend_name, addend, shape, {image.dtype(), wide_dtype(image.dtype())});
  return (addend ? addend->layout : image)
      .dense_like(shape, output_dtype(image.dtype(), addend, hinted));
}

void require_bias(const std::optional<ConstTensorND>& bias, int64_t channels, DType dtype) {
  require_like("bias", bias, {channels}, {dtype, wide_dtype(dtype)});
}

}  // namespace

Convolving convolving(Direction direction, const Convolution& op, const Contraction& tensors) {
  Convolving problem(direction, sliding_of(op, "", tensors.left.layout, "", tensors.right.layout),
                     tensors);
  if (op.relu) problem.activation = Elemwise::Mode::relu;
  return problem;
}

auto Problem<Convolution>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const Sliding sliding = sliding_of(op, "src", src, "weight", in.weight.layout);
  const Shape shape = dst_shape(sliding, src.shape(), in.weight.layout.shape());
  require_bias(in.bias, shape[1], src.dtype());
  return {output_like(src, shape, "addend", in.addend, hints.dst.dtype)};
}

Problem<Convolution>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Convolving(
          convolving(Direction::forward, op, {in.src, in.weight, in.bias, in.addend, out.dst})) {}

auto Problem<ConvolutionBackwardData>::deduce(const Op& op, const InputsOf<Op>& in,
                                              const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& grad_dst = in.grad_dst.layout;
  const Shape& weight = in.weight.layout.shape();
  const Sliding sliding =
      sliding_of(forward_of(op), "grad_dst", grad_dst, "weight", in.weight.layout);
  const std::optional<Shape> given = in.addend ? in.addend->layout.shape() : hints.grad_src.shape;
  const Shape shape = given ? *given : smallest_src_shape(sliding, grad_dst.shape(), weight);
  const TensorLayout checked(shape, grad_dst.dtype());
  require_like("grad_dst", in.grad_dst, dst_shape(sliding, checked.shape(), weight),
               {grad_dst.dtype()});
  require_bias(in.bias, shape[1], grad_dst.dtype());
  return {output_like(grad_dst, shape, "addend", in.addend, hints.grad_src.dtype)};
}

Problem<ConvolutionBackwardData>::Problem(const Op& op, const InputsOf<Op>& in,
                                          const OutputsOf<Op>& out)
    : Convolving(convolving(Direction::data, forward_of(op),
                            {in.grad_dst, in.weight, in.bias, in.addend, out.grad_src})) {}

auto Problem<ConvolutionBackwardFilter>::deduce(const Op& op, const InputsOf<Op>& in,
                                                const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const Sliding sliding = sliding_of(forward_of(op), "src", src, "grad_dst", in.grad_dst.layout);
  const std::optional<Shape> shape =
      in.weight_addend ? in.weight_addend->layout.shape() : hints.grad_weight.shape;
  require(shape.has_value(), "weight_addend or a hint must give the shape of grad_weight");
  const TensorLayout checked(*shape, src.dtype());
  require_like("grad_dst", in.grad_dst, dst_shape(sliding, src.shape(), checked.shape()),
               {src.dtype()});
  OutputsOf<Op, TensorLayout> out{
      output_like(src, *shape, "weight_addend", in.weight_addend, hints.grad_weight.dtype)};
  if (in.bias_addend || hints.grad_bias) {
    const Shape filters = {(*shape)[0]};
    const std::optional<DType> hinted = hints.grad_bias ? hints.grad_bias->dtype : std::nullopt;
    out.grad_bias = output_like({filters, src.dtype()}, filters, "bias_addend", in.bias_addend,
                                hinted.value_or(out.grad_weight.dtype()));
  }
  return out;
}

Problem<ConvolutionBackwardFilter>::Problem(const Op& op, const InputsOf<Op>& in,
                                            const OutputsOf<Op>& out)
    : Convolving(convolving(Direction::filter, forward_of(op),
                            {in.grad_dst, in.src, {}, in.weight_addend, out.grad_weight})) {
  if (!out.grad_bias) return;
  const TensorLayout& grad_dst = in.grad_dst.layout;
  bias_sum.emplace(Reduce::Mode::sum, grad_dst, resolve_axes(Axes::all(), "", grad_dst).reset(1),
                   out.grad_bias->layout);
  bias_sum->has_addend = in.bias_addend.has_value();
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Convolution>;
template struct tenon::detail::Defined<tenon::ConvolutionBackwardData>;
template struct tenon::detail::Defined<tenon::ConvolutionBackwardFilter>;
