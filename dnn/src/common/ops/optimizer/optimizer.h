#pragma once

#include "common/dispatch/variants.h"
#include "common/math/coefficients.h"
#include "common/math/float_array.h"
#include "tenon/ops/optimizer.h"

namespace tenon::detail {

/// The parameters of either optimiser. Sgd's tensors are a subset of AdamW's.
struct Optimizer {
  explicit Optimizer(const Sgd& op);
  explicit Optimizer(const AdamW& op);

  OutputsOf<AdamW, TensorLayout> deduce_outputs(const InputsOf<AdamW>& in, bool with_step) const;

  bool is_adam = false, nesterov = false;
  double beta1 = 0, beta2 = 0, eps = 0, weight_decay = 0;
  std::optional<DType> copy_dtype;
  DType dtype = DType::f32;  ///< Of the state.
  List<ConstTensorND> weights;
};

template <class Op>
requires is_one_of<Op, Sgd, AdamW>
struct Problem<Op> : Optimizer {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints) {
    const bool with_step = outputs_as<AdamW, Op, LayoutHint>(hints).new_step.has_value();
    return outputs_as<Op, AdamW, TensorLayout>(
        Optimizer(op).deduce_outputs(inputs_as<AdamW, Op>(in), with_step));
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/) : Optimizer(op) {
    weights = in.weights;
    if (!in.weights.empty()) dtype = wide_dtype(in.weights[0].layout.dtype());
  }
};

/// Then the tensors of an item can be walked as flat arrays.
inline constexpr Packing<Sgd, AdamW> kOptimizerPacking{
    .alike = {"weights", "grads", "momenta", "variances", "new_weights", "new_momenta",
              "new_variances", "copies"}};

/// The scalars of one step, to be read where they lie: on the device.
class StepScalars {
 public:
  StepScalars(const Optimizer& optimizer, const Tensors<AdamW>& tensors);

  TENON_HOST_DEVICE bool skips() const { return skip_ != nullptr && widen(*skip_) != 0; }

  template <class W>
  TENON_HOST_DEVICE Coefficients<W> coefficients() const {
    const double rate = learning_rate_.get(0);
    // By expm1, since 1 - beta^t cancels.
    const auto debias = [&](double log_beta) {
      return step_ != nullptr ? -std::expm1(log_beta * (static_cast<double>(*step_) + 1)) : 1;
    };
    return {.grad_scale = static_cast<W>(clip_.get(0, 1) / loss_scale_.get(0, 1)),
            .step_size = static_cast<W>(rate / debias(log_beta1_)),
            .weight_decay = static_cast<W>(weight_decay_ * (step_ != nullptr ? rate : 1)),
            .beta1 = static_cast<W>(beta1_),
            .rest1 = static_cast<W>(1 - beta1_),
            .beta2 = static_cast<W>(beta2_),
            .rest2 = static_cast<W>(1 - beta2_),
            .unbias = static_cast<W>(1 / std::sqrt(debias(log_beta2_))),
            .eps = static_cast<W>(eps_),
            .nesterov = nesterov_};
  }

  /// Call it last: `new_step` may be `step`.
  TENON_HOST_DEVICE void count_step() const {
    if (new_step_ != nullptr) *new_step_ = combine<int64_t>(Reduction::add, *step_, !skips());
  }

 private:
  ConstFloatArray learning_rate_, loss_scale_, clip_;
  const Flag* skip_;
  const int64_t* step_;  // Null for Sgd.
  int64_t* new_step_;
  double beta1_, beta2_, log_beta1_, log_beta2_, eps_, weight_decay_;
  bool nesterov_;
};

}  // namespace tenon::detail
