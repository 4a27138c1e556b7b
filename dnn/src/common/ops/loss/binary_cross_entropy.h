#pragma once

#include "common/dispatch/kernel.h"
#include "common/dispatch/variants.h"
#include "common/plans/strided.h"
#include "tenon/ops/binary_cross_entropy.h"

namespace tenon::detail {

/// Either direction, with the tensors of BinaryCrossEntropy.
struct BinaryLoss {
  BinaryLoss(LossReduction how, const InputsOf<BinaryCrossEntropy>& in);

  static OutputsOf<BinaryCrossEntropy, TensorLayout> deduce_outputs(
      LossReduction how, const InputsOf<BinaryCrossEntropy>& in, bool with_gradient);

  int64_t count;
  DType dtype;
  bool keeps_each;  ///< Whether there is a loss for each element.
  double share;     ///< What each element counts for in the loss.
  /// The offset of each element's factor, in row-major order.
  Strided of_weight, of_pos_weight;
};

template <class Op>
requires is_one_of<Op, BinaryCrossEntropy, BinaryCrossEntropyBackward>
struct Problem<Op> : BinaryLoss {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints) {
    const auto wanted = outputs_as<BinaryCrossEntropy, Op, LayoutHint>(hints);
    return outputs_as<Op, BinaryCrossEntropy, TensorLayout>(deduce_outputs(
        op.reduction, inputs_as<BinaryCrossEntropy, Op>(in), wanted.grad_logits.has_value()));
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : BinaryLoss(op.reduction, inputs_as<BinaryCrossEntropy, Op>(in)) {}
};

inline constexpr Packing<BinaryCrossEntropy, BinaryCrossEntropyBackward> kBinaryLossPacking{
    .contiguous = {"logits", "targets", "grad_loss", "loss", "grad_logits"}};

}  // namespace tenon::detail
