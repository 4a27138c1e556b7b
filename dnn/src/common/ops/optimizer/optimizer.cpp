#include "common/ops/optimizer/optimizer.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

/// Checks a list against the weights. `halves` are the dtypes that an item may have in place of
/// f32.
void check_list(const char* name, List<ConstTensorND> list, List<ConstTensorND> weights,
                std::initializer_list<DType> halves) {
  require(list.size() == weights.size(), "{} must hold {} tensors, as weights does, not {}", name,
          weights.size(), list.size());
  for (size_t i = 0; i < list.size(); ++i) {
    const TensorLayout& item = list[i].layout;
    const TensorLayout& weight = weights[i].layout;
    require(item.shape() == weight.shape(), "{}[{}] {} must have the shape of weights[{}] {}", name,
            i, item, i, weight);
    const DType wide = wide_dtype(weight.dtype());
    const std::span allowed(halves.begin(), wide == DType::f32 ? halves.size() : 0);
    if (item.dtype() == wide || std::ranges::count(allowed, item.dtype()) > 0) continue;
    std::string others;
    for (const DType half : allowed)
      others += text(half == allowed.back() ? "{} or " : "{}, ", half);
    fail("{}[{}] {} must be {}{} beside weights[{}] {}", name, i, item, others, wide, i, weight);
  }
}

List<TensorLayout> dense_like_each(List<ConstTensorND> list, std::optional<DType> dtype = {}) {
  List<TensorLayout> layouts;
  layouts.reserve(list.size());
  for (const ConstTensorND& item : list) {
    layouts.push_back(
        item.layout.dense_like(item.layout.shape(), dtype.value_or(item.layout.dtype())));
  }
  return layouts;
}

}  // namespace

Optimizer::Optimizer(const Sgd& op)
    : nesterov(op.nesterov),
      beta1(op.momentum),
      weight_decay(op.weight_decay),
      copy_dtype(op.copy_dtype) {}

Optimizer::Optimizer(const AdamW& op)
    : is_adam(true),
      beta1(op.beta1),
      beta2(op.beta2),
      eps(op.eps),
      weight_decay(op.weight_decay),
      copy_dtype(op.copy_dtype),
      seed(op.stochastic_rounding ? std::optional(op.seed) : std::nullopt) {}

Optimizer::Optimizer(const Lamb& op)
    : Optimizer(AdamW{op.beta1, op.beta2, op.eps, op.weight_decay, op.copy_dtype,
                      op.stochastic_rounding, op.seed}) {
  is_lamb = true;
}

Optimizer::Optimizer(const SparseSgd& /*op*/) {}

Optimizer::Optimizer(const SparseAdagrad& op) : eps(op.eps) {}

Optimizer::Optimizer(const SparseAdam& op) : Optimizer(AdamW{op.beta1, op.beta2, op.eps, 0}) {}

void Optimizer::check_scalars(const InputsOf<AdamW>& in) const {
  require_within("weight_decay", weight_decay, 0);
  require(!copy_dtype || is_half(*copy_dtype), "copy_dtype = {} must be f16 or bf16", copy_dtype);
  if (is_adam) {
    require(beta1 >= 0 && beta1 < 1, "beta1 = {} must be at least 0 and less than 1", beta1);
    require(beta2 >= 0 && beta2 < 1, "beta2 = {} must be at least 0 and less than 1", beta2);
    require_scalar("step", in.step, {DType::i64});
  } else {
    require_within("momentum", beta1, 0);
  }
  require_within("eps", eps, 0);
  require_scalar("learning_rate", in.learning_rate, {DType::f32, DType::f64});
  require_scalar("loss_scale", in.loss_scale, {DType::f32, DType::f64});
  require_scalar("clip", in.clip, {DType::f32, DType::f64});
  require_scalar("skip", in.skip, {DType::boolean});
}

OutputsOf<AdamW, TensorLayout> Optimizer::deduce_outputs(const InputsOf<AdamW>& in,
                                                         bool with_step) const {
  check_scalars(in);
  require_one_precision("weights", in.weights);
  check_list("grads", in.grads, in.weights, {DType::f16, DType::bf16});
  if (is_adam) {
    check_list("momenta", in.momenta, in.weights, {DType::bf16});
    check_list("variances", in.variances, in.weights, {DType::bf16});
  } else if (beta1 != 0 || !in.momenta.empty()) {
    check_list("momenta", in.momenta, in.weights, {});
  }
  return {.new_weights = dense_like_each(in.weights),
          .new_momenta = dense_like_each(in.momenta),
          .new_variances = dense_like_each(in.variances),
          .new_step = with_step ? std::optional(TensorLayout({}, DType::i64)) : std::nullopt,
          .copies = copy_dtype ? dense_like_each(in.weights, copy_dtype) : List<TensorLayout>()};
}

StepScalars::StepScalars(const Optimizer& optimizer, const InputsOf<AdamW>& in,
                         const std::optional<TensorND>& new_step)
    : learning_rate_(in.learning_rate),
      loss_scale_(in.loss_scale),
      clip_(in.clip),
      skip_(data_of<Flag>(in.skip)),
      step_(in.step.as<int64_t>()),
      new_step_(data_of<int64_t>(new_step)),
      seed_(optimizer.seed.value_or(0)),
      beta1_(optimizer.beta1),
      beta2_(optimizer.beta2),
      log_beta1_(std::log(beta1_)),
      log_beta2_(std::log(beta2_)),
      eps_(optimizer.eps),
      weight_decay_(optimizer.weight_decay),
      nesterov_(optimizer.nesterov) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Sgd>;
template struct tenon::detail::Defined<tenon::AdamW>;
template struct tenon::detail::Defined<tenon::Lamb>;
