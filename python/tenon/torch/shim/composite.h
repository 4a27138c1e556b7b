#pragma once

#include "kernel.h"

// Routes for composite operators, such as `lstm`.
//
// PyTorch's kernel for a composite operator only calls other operators, and autograd records those.
// That kernel takes the call at the key of autograd, so it never gets down to the key where
// kernel.h waits. A composite operator therefore gets a second kernel, for the key of autograd. It
// follows the same policy and rules, and declines by calling PyTorch's own. The first kernel still
// serves inference mode, which leaves autograd out.
//
// Such a route runs with autograd on. It may call ATen's operators freely, and must record the
// gradient of whatever Tenon computes, with a custom function. It does not see calls that anything
// else watches or transforms: dispatch modes, subclasses, `torch.func` and forward-mode AD.

namespace tenon::shim {

using Tensors = std::vector<Tensor>;

/// Whether autograd would record an operation on these now.
bool records_gradient(at::TensorList inputs);

/// A Call for a custom function's backward pass, on these tensors. Nothing if Tenon cannot give
/// what is wanted, as when the gradients are to be differentiated again.
std::optional<Call> backward_call(at::TensorList tensors, Switches switches = Switches::general);

/// What such a backward pass does otherwise: it runs PyTorch's `composite` on the inputs, and
/// differentiates that. Any of `grads` may be undefined.
Tensors gradients_through(detail::FunctionRef<Tensors(at::TensorList)> composite,
                          at::TensorList inputs, at::TensorList grads);

/// Whether a call with these keys is left to PyTorch whatever its arguments. It is then counted.
bool declines_composite(const RoutedOperator& op, c10::DispatchKeySet keys);

void add_autograd_kernel(const c10::OperatorName& name, const c10::KernelFunction& kernel,
                         const c10::impl::CppSignature& signature);

template <class Signature, Signature* kComposite>
class CompositeKernel;

template <class Returned, class... Parameters, Returned (*kComposite)(Parameters...)>
class CompositeKernel<Returned(Parameters...), kComposite> final : public c10::OperatorKernel {
 public:
  using Routed = Kernel<Returned(Parameters...)>;

  CompositeKernel(const KernelInfo& info, typename Routed::Route route)
      : op_(*info.op), routed_(info, stock, route) {}

  Returned operator()(c10::DispatchKeySet keys, Parameters... arguments) {
    return declines_composite(op_, keys) ? kComposite(arguments...) : routed_(keys, arguments...);
  }

 private:
  static Returned stock(c10::DispatchKeySet /*keys*/, Parameters... arguments) {
    return kComposite(arguments...);
  }

  const RoutedOperator& op_;
  Routed routed_;
};

/// As `Table::add`, for an overload whose kernel in `at::compositeimplicitautograd` is
/// `kComposite`.
template <auto kRoute, class Overload, typename Overload::schema* kComposite>
void add_composite(Table& table, Rule rule, Switches switches = Switches::general) {
  using Functor = CompositeKernel<typename Overload::schema, kComposite>;
  table.add<kRoute, Overload>(rule, switches);
  const std::string_view name = Overload::name;
  const KernelInfo info{&add_operator(name.substr(name.rfind(':') + 1)), rule, switches};
  std::unique_ptr<c10::OperatorKernel> kernel(
      new Functor(info, Functor::Routed::template call_route<kRoute>));
  add_autograd_kernel(
      {Overload::name, Overload::overload_name},
      c10::KernelFunction::makeFromUnboxedFunctor<false, Functor>(std::move(kernel)),
      c10::impl::CppSignature::make<typename Overload::schema>());
}

}  // namespace tenon::shim
