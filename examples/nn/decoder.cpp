#include "nn/decoder.h"

#include <cmath>

namespace nn {
namespace {

constexpr double kSpread = 0.02;  // The standard deviation of the first weights.

/// The table of `f(angle)` for each position and pair. It stays in f32, which far positions need.
Tensor rotary_table(Context& context, const Decoder::Sizes& sizes, double (*f)(double)) {
  const int64_t pairs = sizes.width / sizes.heads / 2;
  std::vector<float> values;
  for (int64_t position = 0; position < sizes.positions; ++position) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const double rate = std::pow(1e-4, static_cast<double>(pair) / static_cast<double>(pairs));
      values.push_back(static_cast<float>(f(static_cast<double>(position) * rate)));
    }
  }
  Tensor table = context.empty({{sizes.positions, pairs}, DType::f32});
  upload(table, values);
  return table;
}

int64_t qkv_width(const Decoder::Sizes& sizes) {
  return (sizes.heads + 2 * sizes.kv_heads) * (sizes.width / sizes.heads);
}

}  // namespace

Decoder::Block::Block(Parameters& parameters, const Sizes& sizes)
    : context_(parameters.context),
      sizes_(sizes),
      first_norm_(parameters, sizes.width),
      to_qkv_(parameters, sizes.width, qkv_width(sizes), kSpread),
      from_heads_(parameters, sizes.width, sizes.width, kSpread),
      second_norm_(parameters, sizes.width),
      experts_(parameters, sizes.width, sizes.hidden, sizes.experts, kSpread),
      cache_(context_.empty({sizes.positions, qkv_width(sizes)})) {}

TensorND Decoder::Block::heads(const Tensor& rows, int64_t first, int64_t count) const {
  const int64_t dim = sizes_.width / sizes_.heads;
  return rows.reshape({1, rows.shape()[0], rows.shape()[1] / dim, dim})
      .slice(2, first, first + count)
      .permute({0, 2, 1, 3});
}

void Decoder::Block::rotate(const Tensor& qkv, const Placing& placing, bool inverse) {
  const TensorND both = heads(qkv, 0, sizes_.heads + sizes_.kv_heads);
  context_.run(Rope{.inverse = inverse}, {both, placing.cos, placing.sin, placing.positions},
               {both});
}

Tensor Decoder::Block::forward(const Tensor& x, const Placing& placing) {
  qkv_ = to_qkv_.forward(first_norm_.forward(x));
  rotate(qkv_, placing, /*inverse=*/false);
  if (placing.length) context_.run(Scatter{}, {cache_, placing.positions, qkv_}, {cache_});
  const Tensor& seen = placing.length ? cache_ : qkv_;
  attended_ = context_.like(x);
  lse_ = context_.empty({{1, sizes_.heads, x.shape()[0]}, DType::f32});
  context_.run(Attention{.causal = true,
                         .alignment = Attention::Alignment::bottom_right,
                         .window_left = sizes_.window},
               {.q = queries(qkv_),
                .k = keys(seen),
                .v = values(seen),
                .kv_lengths = if_any(placing.length),
                .q_offsets = if_any(placing.offsets)},
               {queries(attended_), lse_});
  const Tensor middle = from_heads_.forward(attended_, x);
  return context_.apply(Elemwise{Elemwise::Mode::add},
                        {middle, experts_.forward(second_norm_.forward(middle))});
}

Tensor Decoder::Block::backward(const Tensor& grad, const Placing& placing) {
  const Tensor of_middle = second_norm_.backward(experts_.backward(grad), grad);
  const Tensor of_attended = from_heads_.backward(of_middle);
  const Tensor of_qkv = context_.like(qkv_);
  context_.run(AttentionBackward{.causal = true, .window_left = sizes_.window},
               {.grad_dst = queries(of_attended),
                .q = queries(qkv_),
                .k = keys(qkv_),
                .v = values(qkv_),
                .dst = queries(attended_),
                .lse = lse_,
                .q_offsets = placing.offsets},
               {queries(of_qkv), keys(of_qkv), values(of_qkv)});
  rotate(of_qkv, placing, /*inverse=*/true);
  qkv_ = attended_ = lse_ = {};
  return first_norm_.backward(to_qkv_.backward(of_qkv), of_middle);
}

Decoder::Decoder(Parameters& parameters, const Sizes& sizes)
    : context_(parameters.context),
      words_(parameters.normal({{sizes.vocabulary, sizes.width}, DType::f32}, kSpread)),
      blocks_(make_blocks<Block>(parameters, sizes)),
      last_norm_(parameters, sizes.width),
      cos_(rotary_table(context_, sizes, [](double angle) { return std::cos(angle); })),
      sin_(rotary_table(context_, sizes, [](double angle) { return std::sin(angle); })) {}

Tensor Decoder::features(const Tensor& tokens, const Placing& placing) {
  Tensor x = context_.apply(Gather{}, {words_.value, tokens});
  for (Block& block : blocks_) x = block.forward(x, placing);
  return last_norm_.forward(x);
}

void Decoder::differentiate(const Batch& batch, const Tensor& labels, const Tensor& loss) {
  const Placing placing{cos_, sin_, batch.positions, batch.offsets, {}};
  const Tensor x = features(batch.tokens, placing);
  Tensor grad = context_.like(x);
  context_.run(LinearCrossEntropy{}, {x, words_.value, labels}, {loss, grad, words_.grad});
  grad = last_norm_.backward(grad);
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block)
    grad = block->backward(grad, placing);
  context_.run(Scatter{.reduction = Reduction::add}, {words_.grad, batch.tokens, grad},
               {words_.grad});
}

Tensor Decoder::next_logits(const Tensor& token, const Tensor& position, const Tensor& length) {
  return context_.apply(MatrixMul{}, {features(token, {cos_, sin_, position, {}, length}),
                                      words_.value.permute({1, 0})});
}

}  // namespace nn
