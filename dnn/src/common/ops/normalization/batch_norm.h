#pragma once

#include "common/plans/channel_norm.h"

namespace tenon::detail {

template <class Op>
requires is_one_of<Op, BatchNorm, GroupNorm>
struct Problem<Op> : ChannelNorm {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& /*hints*/) {
    return outputs_as<Op, BatchNorm, TensorLayout>(
        of(op, in.src.layout).deduce_forward(inputs_as<BatchNorm, Op>(in)));
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : ChannelNorm(of(op, in.src.layout)) {
    shed_empty_channels();
  }
};

template <class Op>
requires is_one_of<Op, BatchNormBackward, GroupNormBackward>
struct Problem<Op> : ChannelNorm {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints) {
    return of(op, in.src.layout).deduce_backward(in, hints);
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
      : ChannelNorm(of(op, in.src.layout)) {
    parameter_gradients = out.grad_weight || out.grad_bias;
    if (!parameter_gradients) shed_empty_channels();
  }
};

inline constexpr Packing<BatchNorm, GroupNorm> kChannelNormPacking{
    .contiguous = {"weight", "bias", "running_mean", "running_var", "mean", "rstd",
                   "new_running_mean", "new_running_var"},
    .images = {"src", "residual", "dst"}};
inline constexpr Packing<BatchNormBackward, GroupNormBackward> kChannelNormBackwardPacking{
    .contiguous = {"mean", "rstd", "weight", "weight_addend", "bias_addend", "grad_weight",
                   "grad_bias"},
    .images = {"src", "grad_dst", "dst", "grad_src", "grad_residual"}};

}  // namespace tenon::detail
