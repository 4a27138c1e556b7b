#include "nn/gpt.h"

#include <cmath>
#include <utility>

namespace nn {
namespace {

constexpr double kDeviation = 0.02;

/// For the layers that add to the residual stream.
double small_deviation(const Gpt::Sizes& sizes) {
  return kDeviation / std::sqrt(2.0 * static_cast<double>(sizes.blocks));
}

}  // namespace

Gpt::Block::Block(Parameters& parameters, const Sizes& sizes)
    : context_(parameters.context),
      heads_(sizes.heads),
      first_norm_(parameters, sizes.width),
      to_qkv_(parameters, sizes.width, 3 * sizes.width, kDeviation),
      from_heads_(parameters, sizes.width, sizes.width, small_deviation(sizes)),
      second_norm_(parameters, sizes.width),
      up_(parameters, sizes.width, 4 * sizes.width, kDeviation),
      down_(parameters, 4 * sizes.width, sizes.width, small_deviation(sizes)) {}

TensorND Gpt::Block::heads(const Tensor& rows, int64_t batch, int64_t part, int64_t parts) const {
  const Shape split = {batch, rows.shape()[0] / batch, parts * heads_,
                       rows.shape()[1] / parts / heads_};
  return rows.reshape(split).slice(2, part * heads_, (part + 1) * heads_).permute({0, 2, 1, 3});
}

Tensor Gpt::Block::forward(const Tensor& x, int64_t batch) {
  qkv_ = to_qkv_.forward(first_norm_.forward(x));
  attended_ = context_.like(x);
  lse_ = context_.empty({{batch, heads_, x.shape()[0] / batch}, DType::f32});
  context_.run(Attention{.causal = true},
               {heads(qkv_, batch, 0, 3), heads(qkv_, batch, 1, 3), heads(qkv_, batch, 2, 3)},
               {heads(attended_, batch), lse_});
  const Tensor middle = from_heads_.forward(attended_, x);
  hidden_ = up_.forward(second_norm_.forward(middle));
  return down_.forward(context_.apply(Elemwise{Elemwise::Mode::gelu_tanh}, {hidden_}), middle);
}

Tensor Gpt::Block::backward(const Tensor& grad, int64_t batch) {
  const Tensor of_hidden = down_.backward(grad);
  context_.run(Elemwise{Elemwise::Mode::gelu_tanh_backward}, {of_hidden, hidden_}, {of_hidden});
  const Tensor of_middle = second_norm_.backward(up_.backward(of_hidden), grad);

  const Tensor of_attended = from_heads_.backward(of_middle);
  const Tensor of_qkv = context_.like(qkv_);
  context_.run(
      AttentionBackward{.causal = true},
      {heads(of_attended, batch), heads(qkv_, batch, 0, 3), heads(qkv_, batch, 1, 3),
       heads(qkv_, batch, 2, 3), heads(attended_, batch), lse_},
      {heads(of_qkv, batch, 0, 3), heads(of_qkv, batch, 1, 3), heads(of_qkv, batch, 2, 3)});
  qkv_ = attended_ = lse_ = hidden_ = {};
  return first_norm_.backward(to_qkv_.backward(of_qkv), of_middle);
}

Gpt::Gpt(Parameters& parameters, const Sizes& sizes)
    : context_(parameters.context),
      words_(parameters.normal({{sizes.vocabulary, sizes.width}, DType::f32}, kDeviation)),
      positions_(parameters.normal({{sizes.positions, sizes.width}, DType::f32}, kDeviation)),
      blocks_(make_blocks<Block>(parameters, sizes)),
      last_norm_(parameters, sizes.width),
      head_(context_, words_) {}

Tensor Gpt::forward(const Tensor& tokens) {
  tokens_ = tokens;
  Tensor x = context_.apply(Gather{}, {words_.value, tokens});
  context_.run(Elemwise{Elemwise::Mode::add}, {x, positions_.value.slice(0, 0, tokens.shape()[1])},
               {x});
  x = x.view(x.reshape({tokens.layout.numel(), x.shape()[2]}));
  for (Block& block : blocks_) x = block.forward(x, tokens.shape()[0]);
  return head_.forward(last_norm_.forward(x));
}

void Gpt::backward(Tensor grad) {
  const int64_t batch = tokens_.shape()[0];
  const int64_t time = tokens_.shape()[1];
  grad = last_norm_.backward(head_.backward(grad));
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block)
    grad = block->backward(grad, batch);

  const TensorND of_tokens = grad.reshape({batch, time, grad.shape()[1]});
  context_.run(Fill{}, {}, {positions_.grad});
  context_.run(Reduce{.axes = {0}}, {of_tokens}, {positions_.grad.slice(0, 0, time)});
  // The head has already written its own gradient of the words.
  context_.run(Scatter{.reduction = Reduction::add}, {words_.grad, tokens_, of_tokens},
               {words_.grad});
}

}  // namespace nn
