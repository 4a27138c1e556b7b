#include "nn/layers.h"

#include <cmath>
#include <utility>

namespace nn {

Parameter Parameters::normal(const TensorLayout& layout, double deviation) {
  const Tensor weight = context.empty(layout);
  context.run(
      Random{.distribution = Random::Distribution::normal, .seed = all.size(), .std = deviation},
      {}, {weight});
  return add(weight);
}

Parameter Parameters::constant(int64_t size, double value) {
  return add(context.filled({{size}, DType::f32}, value));
}

Parameter Parameters::add(const Tensor& weight) {
  const Tensor value =
      context.dtype == DType::f32 ? weight : context.apply(Relayout{}, {weight}, {context.dtype});
  return all.emplace_back(Parameter{weight, value, context.like(value)});
}

Linear::Linear(Parameters& parameters, int64_t inputs, int64_t outputs, double deviation)
    : context_(parameters.context),
      weight_(parameters.normal({{outputs, inputs}, DType::f32}, deviation)),
      bias_(parameters.constant(outputs, 0)) {}

Tensor Linear::forward(const Tensor& x, const Tensor& residual) {
  x_ = x;
  return context_.apply(MatrixMul{},
                        {x, weight_.value.permute({1, 0}), if_any(bias_.value), if_any(residual)});
}

Tensor Linear::backward(const Tensor& grad) {
  if (bias_.value) context_.run(Reduce{.axes = {0}}, {grad}, {bias_.grad});
  context_.run(MatrixMul{}, {grad.permute({1, 0}), std::exchange(x_, {})}, {weight_.grad});
  return context_.apply(MatrixMul{}, {grad, weight_.value});
}

Norm::Norm(Parameters& parameters, int64_t width)
    : context_(parameters.context),
      weight_(parameters.constant(width, 1)),
      bias_(parameters.constant(width, 0)) {}

Tensor Norm::forward(const Tensor& x) {
  x_ = x;
  mean_ = context_.empty({{x.shape()[0], 1}, DType::f32});
  rstd_ = context_.like(mean_);
  Tensor y = context_.like(x);
  context_.run(LayerNorm{}, {x, weight_.value, bias_.value}, {y, mean_, rstd_});
  return y;
}

Tensor Norm::backward(const Tensor& grad, const Tensor& bypass) {
  context_.run(LayerNormBackward{}, {grad, x_, mean_, rstd_, weight_.value, if_any(bypass)},
               {grad, weight_.grad, bias_.grad});
  x_ = mean_ = rstd_ = {};
  return grad;
}

ConvNorm::ConvNorm(Parameters& parameters, Sizes sizes, bool relu)
    : context_(parameters.context),
      stride_{sizes.stride},
      padding_{sizes.window / 2},
      relu_(relu),
      filters_(parameters.normal(
          channels_last({sizes.filters, sizes.channels, sizes.window, sizes.window}, DType::f32),
          std::sqrt(2.0 / static_cast<double>(sizes.filters * sizes.window * sizes.window)))),
      weight_(parameters.constant(sizes.filters, 1)),
      bias_(parameters.constant(sizes.filters, 0)),
      running_mean_(context_.filled(weight_.weight.layout, 0)),
      running_var_(context_.filled(weight_.weight.layout, 1)),
      mean_(context_.like(running_mean_)),
      rstd_(context_.like(running_mean_)) {}

Tensor ConvNorm::forward(const Tensor& x, bool training, const Tensor& residual) {
  // An image of one channel is in both orders, so the result's is chosen here.
  const Convolution convolution{stride_, padding_};
  const Shape shape = context_.handle.create_operator(convolution)
                          .deduce_layout({x.layout, filters_.value.layout})
                          .dst.shape();
  Tensor convolved = context_.empty(channels_last(shape, context_.dtype));
  context_.run(convolution, {x, filters_.value}, {convolved});

  const InputsOf<BatchNorm> in{convolved,        weight_.value, bias_.value,
                               if_any(residual), running_mean_, running_var_};
  if (!training) {
    context_.run(BatchNorm{.training = false, .relu = relu_}, in, {convolved, mean_, rstd_});
    return convolved;
  }
  Tensor y = context_.like(convolved);
  context_.run(BatchNorm{.relu = relu_}, in, {y, mean_, rstd_, running_mean_, running_var_});
  x_ = x;
  convolved_ = convolved;
  y_ = relu_ ? y : Tensor();
  has_residual_ = static_cast<bool>(residual);
  return y;
}

ConvNorm::Gradients ConvNorm::backward(const Tensor& grad, const Tensor& bypass, bool wanted) {
  Gradients gradients;
  OutputsOf<BatchNormBackward> out{grad, weight_.grad, bias_.grad};
  if (has_residual_) out.grad_residual = gradients.residual = context_.like(grad);
  context_.run(BatchNormBackward{.relu = relu_},
               {grad, convolved_, mean_, rstd_, weight_.value, if_any(y_)}, out);
  convolved_ = y_ = {};

  const Tensor x = std::exchange(x_, {});
  context_.run(ConvolutionBackwardFilter{stride_, padding_}, {grad, x}, {filters_.grad});
  if (!wanted) return gradients;
  gradients.x = bypass ? bypass : context_.like(x);
  context_.run(ConvolutionBackwardData{stride_, padding_},
               {grad, filters_.value, {}, if_any(bypass)}, {gradients.x});
  return gradients;
}

}  // namespace nn
