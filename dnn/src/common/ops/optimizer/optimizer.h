#pragma once

#include "common/dispatch/variants.h"
#include "common/math/coefficients.h"
#include "common/math/float_array.h"
#include "common/math/philox.h"
#include "tenon/ops/optimizer.h"
#include "tenon/ops/sparse_optimizer.h"

namespace tenon::detail {

/// The parameters of any optimiser. The scalars of each are a subset of AdamW's, as are Sgd's
/// lists.
struct Optimizer {
  explicit Optimizer(const Sgd& op);
  explicit Optimizer(const AdamW& op);
  explicit Optimizer(const Lamb& op);
  explicit Optimizer(const SparseSgd& op);
  explicit Optimizer(const SparseAdagrad& op);
  explicit Optimizer(const SparseAdam& op);

  /// Checks the parameters too.
  void check_scalars(const InputsOf<AdamW>& in) const;
  OutputsOf<AdamW, TensorLayout> deduce_outputs(const InputsOf<AdamW>& in, bool with_step) const;

  bool is_adam = false, is_lamb = false, nesterov = false;
  double beta1 = 0, beta2 = 0, eps = 0, weight_decay = 0;
  std::optional<DType> copy_dtype;
  std::optional<uint64_t> seed;  ///< Of stochastic rounding, if that is on.
  DType dtype = DType::f32;      ///< Of the arithmetic.
  List<ConstTensorND> weights;
};

template <class Op>
requires is_one_of<Op, Sgd, AdamW, Lamb>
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
inline constexpr Packing<Sgd, AdamW, Lamb> kOptimizerPacking{
    .alike = {"weights", "grads", "momenta", "variances", "new_weights", "new_momenta",
              "new_variances", "copies"}};

/// Lamb's factor for the step of a tensor, from the sums of the squares of its w and u.
TENON_HOST_DEVICE inline double trust_ratio(double of_weights, double of_updates) {
  return of_weights > 0 && of_updates > 0 ? std::sqrt(of_weights / of_updates) : 1;
}

/// Stochastic rounding to bf16 adds 16 random bits below the bits that are kept, and cuts those
/// off. An element draws one word of Philox. Its weight takes the high half, its momentum the low
/// half, and its variance the XOR of both, so any two of them are independent.
struct Dither {
  enum Role : uint8_t { kWeight, kMomentum, kVariance };

  /// The block that holds the words of four elements, from `first` on, of one tensor of the list.
  TENON_HOST_DEVICE static uint64_t block_of(uint64_t item, int64_t first) {
    return (item << 40) + first / 4;
  }

  /// The result is exactly a bf16.
  TENON_HOST_DEVICE static float round(float value, uint32_t word, Role role) {
    const uint32_t noise =
        ((role != kMomentum ? word >> 16 : 0) ^ (role != kWeight ? word : 0)) & 0xffff;
    return std::isnan(value) ? value
                             : same_bits<float>((same_bits<uint32_t>(value) + noise) & 0xffff0000);
  }
};

/// The scalars of one step, to be read where they lie: on the device.
class StepScalars {
 public:
  StepScalars(const Optimizer& optimizer, const InputsOf<AdamW>& in,
              const std::optional<TensorND>& new_step);

  TENON_HOST_DEVICE bool skips() const { return skip_ != nullptr && widen(*skip_) != 0; }

  /// The stream from which an AdamW rounds.
  TENON_HOST_DEVICE Philox philox() const { return PhiloxSource{seed_, step_}.open(); }

  template <class W>
  TENON_HOST_DEVICE Coefficients<W> coefficients() const {
    return coefficients<W>(learning_rate_.get(0));
  }

  /// For another learning rate.
  template <class W>
  TENON_HOST_DEVICE Coefficients<W> coefficients(double rate) const {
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

  /// Call it last: `new_step` may be `step`. A step that has failed is not counted.
  TENON_HOST_DEVICE void count_step(bool has_failed = false) const {
    if (new_step_ != nullptr)
      *new_step_ = combine<int64_t>(Reduction::add, *step_, !skips() && !has_failed);
  }

 private:
  ConstFloatArray learning_rate_, loss_scale_, clip_;
  const Flag* skip_;
  const int64_t* step_;  // Null for Sgd.
  int64_t* new_step_;
  uint64_t seed_;
  double beta1_, beta2_, log_beta1_, log_beta2_, eps_, weight_decay_;
  bool nesterov_;
};

}  // namespace tenon::detail
