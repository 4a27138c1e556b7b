#include "common/ops/optimizer/optimizer.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

/// Checks a list against the weights. Gradients may be narrower than the state.
void check_list(const char* name, List<ConstTensorND> list, List<ConstTensorND> weights,
                bool is_state) {
  require(list.size() == weights.size(), "{} must hold {} tensors, as weights does, not {}", name,
          weights.size(), list.size());
  for (size_t i = 0; i < list.size(); ++i) {
    const TensorLayout& item = list[i].layout;
    const TensorLayout& weight = weights[i].layout;
    require(item.shape() == weight.shape(), "{}[{}] {} must have the shape of weights[{}] {}", name,
            i, item, i, weight);
    const DType wide = wide_dtype(weight.dtype());
    require((is_state ? item.dtype() : wide_dtype(item.dtype())) == wide,
            "{}[{}] {} must be {}{} beside weights[{}] {}", name, i, item,
            is_state || wide == DType::f64 ? "" : "f16, bf16 or ", wide, i, weight);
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
      copy_dtype(op.copy_dtype) {}

OutputsOf<AdamW, TensorLayout> Optimizer::deduce_outputs(const InputsOf<AdamW>& in,
                                                         bool with_step) const {
  require_within("weight_decay", weight_decay, 0);
  require(!copy_dtype || is_half(*copy_dtype), "copy_dtype = {} must be f16 or bf16", copy_dtype);
  if (is_adam) {
    require(beta1 >= 0 && beta1 < 1, "beta1 = {} must be at least 0 and less than 1", beta1);
    require(beta2 >= 0 && beta2 < 1, "beta2 = {} must be at least 0 and less than 1", beta2);
    require_within("eps", eps, 0);
    require_scalar("step", in.step, {DType::i64});
  } else {
    require_within("momentum", beta1, 0);
  }
  require_scalar("learning_rate", in.learning_rate, {DType::f32, DType::f64});
  require_scalar("loss_scale", in.loss_scale, {DType::f32, DType::f64});
  require_scalar("clip", in.clip, {DType::f32, DType::f64});
  require_scalar("skip", in.skip, {DType::boolean});

  require_one_precision("weights", in.weights);
  check_list("grads", in.grads, in.weights, /*is_state=*/false);
  if (is_adam || beta1 != 0 || !in.momenta.empty()) {
    check_list("momenta", in.momenta, in.weights, /*is_state=*/true);
  }
  if (is_adam) check_list("variances", in.variances, in.weights, /*is_state=*/true);
  return {.new_weights = dense_like_each(in.weights),
          .new_momenta = dense_like_each(in.momenta),
          .new_variances = dense_like_each(in.variances),
          .new_step = with_step ? std::optional(TensorLayout({}, DType::i64)) : std::nullopt,
          .copies = copy_dtype ? dense_like_each(in.weights, copy_dtype) : List<TensorLayout>()};
}

StepScalars::StepScalars(const Optimizer& optimizer, const Tensors<AdamW>& tensors)
    : learning_rate_(tensors.in.learning_rate),
      loss_scale_(tensors.in.loss_scale),
      clip_(tensors.in.clip),
      skip_(data_of<Flag>(tensors.in.skip)),
      step_(tensors.in.step.as<int64_t>()),
      new_step_(data_of<int64_t>(tensors.out.new_step)),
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
