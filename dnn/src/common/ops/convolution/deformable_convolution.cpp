#include "common/ops/convolution/deformable_convolution.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/ops/convolution/convolution.h"
#include "common/plans/spatial.h"

namespace tenon::detail {
namespace {

/// At least 1. Whether it fits the shapes is for Convolution to check.
int64_t implied_groups(const TensorLayout& src, const TensorLayout& weight) {
  const int64_t each = weight.shape()[1];
  return each == 0 || src.shape()[1] % each != 0 ? 1 : std::max<int64_t>(src.shape()[1] / each, 1);
}

DeformableConvolution deformable_of(const DeformableConvolutionBackward& op) {
  return {op.stride, op.padding, op.dilation};
}

InputsOf<DeformableConvolution> deformable_inputs(
    const InputsOf<DeformableConvolutionBackward>& in) {
  return {in.src, in.offset, in.weight, in.mask};
}

}  // namespace

Deforming::Deforming(const DeformableConvolution& op, const InputsOf<DeformableConvolution>& inputs)
    : in(inputs),
      images(in.src.layout.shape()[0]),
      channels(in.src.layout.shape()[1]),
      filters(in.weight.layout.shape()[0]),
      groups(implied_groups(in.src.layout, in.weight.layout)),
      rows(in.offset.layout.shape()[2]) {
  const auto along = [&](int axis) -> WindowOrigins::Axis {
    return {in.weight.layout.shape()[2 + axis], -value_for(op.padding, axis, 0),
            value_for(op.stride, axis, 1), value_for(op.dilation, axis, 1)};
  };
  origins = {along(0), along(1), in.offset.layout.shape()[3]};
  offset_groups = in.offset.layout.shape()[1] / (2 * taps());
}

Sampling Deforming::sampling(int64_t count, int64_t first_row, int64_t window_rows) const {
  WindowOrigins from = origins;
  from.y.start += first_row * origins.y.stride;
  return {.filter = {},
          .origins = from,
          .images = count,
          .groups = offset_groups,
          .channels = channels / offset_groups,
          .height = in.src.layout.shape()[2],
          .width = in.src.layout.shape()[3],
          .points = window_rows * origins.columns * taps(),
          .dtype = wide_dtype(in.src.layout.dtype()),
          .channels_last = true};
}

auto Problem<DeformableConvolution>::deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const TensorLayout& weight = in.weight.layout;
  const TensorLayout& offset = in.offset.layout;
  require_rank("src", src, 4);
  require_rank("weight", weight, 4);
  require_rank("offset", offset, 4);
  require(src.shape()[2] > 0 && src.shape()[3] > 0, "src {} has no pixels", src);
  const Convolution plain{op.stride, op.padding, op.dilation, implied_groups(src, weight)};
  const TensorLayout dst =
      Problem<Convolution>::deduce(plain, {in.src, in.weight, in.bias}, {}).dst;
  const int64_t taps = weight.shape()[2] * weight.shape()[3];
  const int64_t offset_groups = offset.shape()[1] / (2 * taps);
  require(offset_groups > 0 && offset.shape()[1] % (2 * taps) == 0,
          "offset {} must have a multiple of {} channels, two for each tap of weight {}", offset,
          2 * taps, weight);
  require(src.shape()[1] % offset_groups == 0,
          "the {} groups of offset {} do not divide the channels of src {}", offset_groups, offset,
          src);
  const DType wide = wide_dtype(src.dtype());
  require_like("offset", in.offset, dst.shape().with(1, offset.shape()[1]), {src.dtype(), wide});
  require_like("mask", in.mask, dst.shape().with(1, offset_groups * taps), {src.dtype(), wide});
  require_countable(
      {dst.shape()[2], dst.shape()[3], taps, std::max(src.shape()[1], offset_groups)});
  return {dst};
}

Problem<DeformableConvolution>::Problem(const Op& op, const InputsOf<Op>& inputs,
                                        const OutputsOf<Op>& out)
    : Deforming(op, inputs) {
  dst = out.dst;
}

auto Problem<DeformableConvolutionBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                                    const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout dst =
      Problem<DeformableConvolution>::deduce(deformable_of(op), deformable_inputs(in), {}).dst;
  require_like("grad_dst", in.grad_dst, dst.shape(), {dst.dtype()});
  require(in.mask || !hints.grad_mask, "grad_mask needs mask");
  const auto like = [](const ConstTensorND& input) {
    return input.layout.dense_like(input.layout.shape(), input.layout.dtype());
  };
  OutputsOf<Op, TensorLayout> out;
  if (hints.grad_src) out.grad_src = like(in.src);
  if (hints.grad_offset) out.grad_offset = like(in.offset);
  if (hints.grad_weight) out.grad_weight = like(in.weight);
  if (hints.grad_mask) out.grad_mask = like(*in.mask);
  if (hints.grad_bias) {
    out.grad_bias.emplace(Shape{dst.shape()[1]},
                          output_dtype(dst.dtype(), std::nullopt, hints.grad_bias->dtype));
  }
  return out;
}

Problem<DeformableConvolutionBackward>::Problem(const Op& op, const InputsOf<Op>& inputs,
                                                const OutputsOf<Op>& out)
    : Deforming(deformable_of(op), deformable_inputs(inputs)) {
  grad_dst = inputs.grad_dst;
  grads = out;
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::DeformableConvolution>;
template struct tenon::detail::Defined<tenon::DeformableConvolutionBackward>;
