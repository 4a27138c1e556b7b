// Routes for the optimisers that PyTorch runs under `fused=True`.

#include "../routes.h"

namespace tenon::shim::optimizer {
namespace {

/// Tenon keeps the state of 16-bit weights in f32, and PyTorch in their own dtype.
bool are_all_wide(std::initializer_list<at::TensorList> lists) {
  const ScalarType dtype = lists.begin()->front().scalar_type();
  const auto has_dtype = [&](const Tensor& x) { return x.scalar_type() == dtype; };
  return dtype == wide(dtype) && std::ranges::all_of(lists, [&](at::TensorList list) {
           return std::ranges::all_of(list, has_dtype);
         });
}

/// Tenon checks each tensor of a list at more length than PyTorch does.
bool has_small_items(const Call& call, at::TensorList weights) {
  return !call.always() && elements_of(weights) < std::ssize(weights) << 14;
}

/// `Rate` is a number or a tensor.
template <class Rate>
Tensor learning_rate(const Call& call, const Rate& rate) {
  const at::TensorOptions options = at::TensorOptions(call.device()).dtype(at::kDouble);
  if constexpr (std::is_same_v<Rate, Tensor>) {
    return rate.to(options).reshape({});
  } else {
    return at::scalar_tensor(rate, options);
  }
}

/// Adam differs from AdamW only in its weight decay, which it adds to the gradient.
template <class Rate, bool kIsAdamW>
Result<Done> adam_step(const Call& call, at::TensorList weights, at::TensorList grads,
                       at::TensorList momenta, at::TensorList variances,
                       at::TensorList /*largest_variances*/, at::TensorList steps, const Rate& rate,
                       double beta1, double beta2, double decay, double eps, bool amsgrad,
                       bool maximize, const Tensor& loss_scale, const Tensor& skip) {
  if (amsgrad || maximize || (!kIsAdamW && decay != 0) || loss_scale.defined() || skip.defined() ||
      steps.size() != weights.size())
    return Decline::arguments;
  if (!are_all_wide({weights, grads, momenta, variances})) return Decline::dtype;
  if (has_small_items(call, weights)) return Decline::slower;
  // PyTorch counts each weight's steps, this one included, and Tenon has one count for all. On a
  // GPU, finding out whether they agree would mean waiting for it.
  const auto is_first = [&](const Tensor& step) {
    return step.is_cpu() && step.scalar_type() == at::kFloat && step.numel() == 1 &&
           *step.const_data_ptr<float>() == *steps[0].const_data_ptr<float>();
  };
  if (!std::ranges::all_of(steps, is_first)) return Decline::arguments;
  const Tensor taken = at::scalar_tensor(steps[0].item<int64_t>() - 1, at::kLong).to(call.device());
  call.run(AdamW{beta1, beta2, eps, decay},
           {inputs(weights), inputs(grads), inputs(momenta), inputs(variances),
            input(learning_rate(call, rate)), input(taken)},
           {outputs(weights), outputs(momenta), outputs(variances)});
  return Done{};
}

template <class Rate>
Result<Done> sgd_step(const Call& call, at::TensorList weights, at::TensorList grads,
                      at::TensorList momenta, double decay, double momentum, const Rate& rate,
                      double dampening, bool nesterov, bool maximize, bool is_first_step,
                      const Tensor& loss_scale, const Tensor& skip) {
  if (dampening != 0 || maximize || loss_scale.defined() || skip.defined() ||
      momenta.empty() != (momentum == 0))
    return Decline::arguments;
  if (!are_all_wide({weights, grads, momenta})) return Decline::dtype;
  if (has_small_items(call, weights)) return Decline::slower;
  if (is_first_step) {  // The momenta are then fresh memory.
    for (const Tensor& x : momenta) call.run(Fill{}, {}, {output(x)});
  }
  call.run(Sgd{momentum, decay, nesterov},
           {inputs(weights), inputs(grads), inputs(momenta), input(learning_rate(call, rate))},
           {outputs(weights), outputs(momenta)});
  return Done{};
}

}  // namespace

void add_routes(Table& table) {
  constexpr Rule kRule = rules::kOptimizer;
  table.add<adam_step<double, true>, ops::_fused_adamw_>(kRule);
  table.add<adam_step<Tensor, true>, ops::_fused_adamw__tensor_lr>(kRule);
  table.add<adam_step<double, false>, ops::_fused_adam_>(kRule);
  table.add<adam_step<Tensor, false>, ops::_fused_adam__tensor_lr>(kRule);
  table.add<sgd_step<double>, ops::_fused_sgd_>(kRule);
  table.add<sgd_step<Tensor>, ops::_fused_sgd__tensor_lr>(kRule);
}

}  // namespace tenon::shim::optimizer
