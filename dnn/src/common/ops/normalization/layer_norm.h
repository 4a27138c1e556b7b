#pragma once

#include "common/dispatch/variants.h"
#include "common/plans/parameters.h"
#include "tenon/ops/layer_norm.h"

namespace tenon::detail {

/// LayerNorm or RmsNorm, in either direction, on a matrix. A row of nothing has mean and variance
/// 0.
///
/// Backward, with h = (x - mean) rstd and g = grad_dst weight:
///
///   grad_src = rstd (g - mean(g) - h mean(g h)) + grad_sum,  where RmsNorm leaves mean(g) out.
struct RowNorm {
  RowNorm(int given_axis, bool has_mean, const TensorLayout& src);

  static OutputsOf<LayerNorm, TensorLayout> deduce_forward(const LayerNorm& op,
                                                           const InputsOf<LayerNorm>& in,
                                                           const HintsOf<LayerNorm>& hints);
  static OutputsOf<LayerNormBackward, TensorLayout> deduce_backward(
      int given_axis, bool has_mean, const InputsOf<LayerNormBackward>& in,
      const HintsOf<LayerNormBackward>& hints);

  int axis;
  int64_t rows = 1, width = 1;
  bool centered;
  DType dtype;                ///< Of dst.
  bool has_wide_sum = false;  ///< Whether `sum`, and what goes with it, is f32 beside 16-bit data.
  double eps = 0;             ///< Forward.
  bool has_residual = false;  ///< Forward.
  bool parameter_gradients = false;  ///< Backward: whether either is wanted.
};

template <class Op>
requires is_one_of<Op, LayerNorm, RmsNorm>
struct Problem<Op> : RowNorm {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints) {
    const LayerNorm full{op.axis, op.eps};
    return outputs_as<Op, LayerNorm, TensorLayout>(
        deduce_forward(full, in, outputs_as<LayerNorm, Op, LayoutHint>(hints)));
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : RowNorm(op.axis, std::is_same_v<Op, LayerNorm>, in.src.layout) {
    eps = op.eps;
    has_residual = in.residual.has_value();
    has_wide_sum = has_residual && in.residual->layout.dtype() != dtype;
  }
};

template <class Op>
requires is_one_of<Op, LayerNormBackward, RmsNormBackward>
struct Problem<Op> : RowNorm {
  static constexpr bool kCentered = std::is_same_v<Op, LayerNormBackward>;

  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints) {
    return deduce_backward(op.axis, kCentered, inputs_as<LayerNormBackward, Op>(in), hints);
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
      : RowNorm(op.axis, kCentered, in.grad_dst.layout) {
    has_wide_sum = in.src.layout.dtype() != dtype;
    parameter_gradients = out.grad_weight || out.grad_bias;
  }
};

inline constexpr Packing<LayerNorm, RmsNorm> kRowNormPacking{
    .contiguous = {"src", "weight", "bias", "residual", "dst", "mean", "rstd", "sum"}};
inline constexpr Packing<LayerNormBackward, RmsNormBackward> kRowNormBackwardPacking{
    .contiguous = {"grad_dst", "src", "mean", "rstd", "weight", "grad_sum", "weight_addend",
                   "bias_addend", "grad_src", "grad_weight", "grad_bias"}};

}  // namespace tenon::detail
