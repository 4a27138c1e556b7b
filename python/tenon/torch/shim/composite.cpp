#include "composite.h"

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/forward_grad.h>

#include <algorithm>

namespace tenon::shim {
namespace {

/// Whether anything but the usual backward mode of autograd has a part in a call with these keys.
bool is_transformed(c10::DispatchKeySet keys) {
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kPlain(
      {CPU, CUDA, AutogradCPU, AutogradCUDA, ADInplaceOrView, BackendSelect});
  return (keys | kPlain) != kPlain || torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr;
}

}  // namespace

bool records_gradient(at::TensorList inputs) {
  return c10::GradMode::is_enabled() &&
         !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality) &&
         std::ranges::any_of(inputs, [](const Tensor& x) { return x.requires_grad(); });
}

std::optional<Call> backward_call(at::TensorList tensors, Switches switches) {
  if (c10::GradMode::is_enabled() ||
      is_transformed(c10::impl::tls_local_dispatch_key_set().included_))
    return {};
  Survey survey;
  survey.add(tensors);
  Result<const Handle*> handle = handle_for({nullptr, {}, switches}, {}, survey);
  if (!handle) return {};
  return Call(**handle, survey.device(), /*always=*/true, {}, /*is_in_place=*/false);
}

Tensors gradients_through(detail::FunctionRef<Tensors(at::TensorList)> composite,
                          at::TensorList inputs, at::TensorList grads) {
  const bool creates_graph = c10::GradMode::is_enabled();
  const c10::AutoGradMode recording(true);
  // Each gets a node of its own, or an input that came from another would be counted twice.
  Tensors aliases, wanted;
  for (const Tensor& x : inputs) {
    aliases.push_back(x.alias());
    if (x.requires_grad()) wanted.push_back(aliases.back());
  }
  const Tensors results = composite(aliases);
  Tensors used, seeds;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!grads[i].defined()) continue;
    used.push_back(results[i]);
    seeds.push_back(grads[i]);
  }
  Tensors gradients(inputs.size());
  if (used.empty()) return gradients;
  const Tensors found = torch::autograd::grad(used, wanted, seeds, creates_graph, creates_graph,
                                              /*allow_unused=*/true);
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (inputs[i].requires_grad()) gradients[i] = found[next++];
  }
  return gradients;
}

bool declines_composite(const RoutedOperator& op, c10::DispatchKeySet keys) {
  if (!is_transformed(keys)) return false;
  if (const std::optional<Policy> policy = policy_for(op)) count_call(op, *policy, Decline::tensor);
  return true;
}

void add_autograd_kernel(const c10::OperatorName& name, const c10::KernelFunction& kernel,
                         const c10::impl::CppSignature& signature) {
  // As in a Table, they last as long as the process. The alias key Autograd would not do, since a
  // composite kernel takes precedence over it.
  static auto& registrations = *new std::vector<c10::RegistrationHandleRAII>;
  for (const auto key : {c10::DispatchKey::AutogradCPU, c10::DispatchKey::AutogradCUDA}) {
    registrations.push_back(c10::Dispatcher::singleton().registerImpl(
        name, key, kernel, signature, nullptr, "a route of tenon.torch"));
  }
}

}  // namespace tenon::shim
