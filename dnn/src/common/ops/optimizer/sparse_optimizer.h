#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/optimizer/optimizer.h"
#include "common/plans/index_rule.h"

namespace tenon::detail {

/// Any sparse optimiser, with the tensors of SparseAdam. The table is [rows, width].
struct SparseUpdate : Optimizer {
  enum class Method : uint8_t { sgd, adagrad, row_wise_adagrad, adam };

  template <class Op>
  SparseUpdate(const Op& op, const InputsOf<SparseAdam>& in)
      : Optimizer(op), method(method_of(op)) {
    measure(Op::signature.name, op.bounds, in);
  }

  OutputsOf<SparseAdam, TensorLayout> deduce_tables(const InputsOf<SparseAdam>& in,
                                                    bool with_step) const;

  /// The scalars, as AdamW would be given them.
  static InputsOf<AdamW> scalars_in(const InputsOf<SparseAdam>& in) {
    return {.learning_rate = in.learning_rate,
            .step = in.step,
            .loss_scale = in.loss_scale,
            .clip = in.clip,
            .skip = in.skip};
  }

  Method method;
  int64_t rows = 0, width = 1, entries = 0;
  IndexRule rule;

 private:
  static Method method_of(const SparseSgd& /*op*/) { return Method::sgd; }
  static Method method_of(const SparseAdagrad& op) {
    return op.row_wise ? Method::row_wise_adagrad : Method::adagrad;
  }
  static Method method_of(const SparseAdam& /*op*/) { return Method::adam; }

  void measure(const char* op, Bounds bounds, const InputsOf<SparseAdam>& in);
};

template <class Op>
requires is_one_of<Op, SparseSgd, SparseAdagrad, SparseAdam>
struct Problem<Op> : SparseUpdate {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints) {
    const InputsOf<SparseAdam> all = inputs_as<SparseAdam, Op>(in);
    const bool with_step = outputs_as<SparseAdam, Op, LayoutHint>(hints).new_step.has_value();
    return outputs_as<Op, SparseAdam, TensorLayout>(
        SparseUpdate(op, all).deduce_tables(all, with_step));
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : SparseUpdate(op, inputs_as<SparseAdam, Op>(in)) {}
};

inline constexpr Packing<SparseSgd, SparseAdagrad, SparseAdam> kSparseUpdatePacking{
    .contiguous = {"index", "grads", "new_weights", "new_momenta", "new_variances"}};

/// The first step of a tuned kernel, which then updates the outputs where they lie.
void copy_tables(const Device& device, const Tensors<SparseAdam>& tensors);

/// SparseAdam adds eps before it corrects the bias of the variance, and AdamW after.
template <class W>
TENON_HOST_DEVICE Coefficients<W> sparse_coefficients(const StepScalars& scalars) {
  Coefficients<W> k = scalars.coefficients<W>();
  k.eps *= k.unbias;
  return k;
}

}  // namespace tenon::detail
