#include "nn/experts.h"

namespace nn {

Experts::Experts(Parameters& parameters, int64_t width, int64_t hidden, int64_t experts,
                 double deviation)
    : context_(parameters.context),
      router_(context_, parameters.normal({{experts, width}, DType::f32}, deviation)),
      up_(parameters.normal({{experts, width, 2 * hidden}, DType::f32}, deviation)),
      down_(parameters.normal({{experts, hidden, width}, DType::f32}, deviation)) {}

TensorND Experts::half(const Tensor& hidden, int64_t which) {
  const int64_t width = hidden.shape()[1] / 2;
  return hidden.slice(1, which * width, (which + 1) * width);
}

Tensor Experts::forward(const Tensor& x) {
  Saved& s = saved_;
  s.logits = router_.forward(x);
  const auto layouts = context_.handle.create_operator(kRoute).deduce_layout({s.logits.layout});
  s.gates = context_.empty(layouts.gates);
  s.experts = context_.empty(layouts.experts);
  s.tokens = context_.empty(layouts.tokens);
  s.places = context_.empty(layouts.places);
  s.offsets = context_.empty(layouts.offsets);
  context_.run(kRoute, {s.logits}, {s.gates, s.experts, s.tokens, s.places, s.offsets});

  s.inputs = context_.apply(Gather{}, {x, s.tokens});
  s.hidden = context_.apply(GroupedMatrixMul{}, {s.inputs, up_.value, s.offsets});
  s.activated =
      context_.apply(Elemwise{Elemwise::Mode::swiglu}, {half(s.hidden, 0), half(s.hidden, 1)});
  s.outputs = context_.apply(GroupedMatrixMul{}, {s.activated, down_.value, s.offsets});
  return context_.apply(MoeCombine{}, {s.outputs, s.places, s.gates});
}

Tensor Experts::differentiate(const Parameter& weights, const Tensor& input, const Tensor& grad) {
  context_.run(GroupedMatrixMulBackwardWeight{}, {grad, input, saved_.offsets}, {weights.grad});
  return context_.apply(GroupedMatrixMul{},
                        {grad, weights.value.permute({0, 2, 1}), saved_.offsets});
}

Tensor Experts::backward(const Tensor& grad) {
  using enum Elemwise::Mode;
  const Saved& s = saved_;
  const Tensor of_outputs = context_.like(s.outputs);
  const Tensor of_gates = context_.like(s.gates);
  context_.run(MoeCombineBackward{}, {grad, s.outputs, s.places, s.tokens, s.gates},
               {of_outputs, of_gates});

  const Tensor of_activated = differentiate(down_, s.activated, of_outputs);
  const Tensor of_hidden = context_.like(s.hidden);
  context_.run(Elemwise{swiglu_backward}, {of_activated, half(s.hidden, 0), half(s.hidden, 1)},
               {half(of_hidden, 0)});
  context_.run(Elemwise{swiglu}, {half(s.hidden, 0), of_activated}, {half(of_hidden, 1)});
  Tensor of_x = context_.apply(MoeCombine{}, {differentiate(up_, s.inputs, of_hidden), s.places});

  const Tensor of_logits = context_.like(s.logits);
  context_.run(MoeRouteBackward{kRoute.gate, kRoute.renormalize}, {of_gates, s.logits, s.experts},
               {of_logits});
  context_.run(Elemwise{add}, {of_x, router_.backward(of_logits)}, {of_x});
  saved_ = {};
  return of_x;
}

}  // namespace nn
