#include "scene.h"

// The products and attention of GPT-2 124M, and convolutions of ResNet-18 and MobileNetV2. Their
// results are not checked here; scripts/compare does that.

namespace tenon::bench {
namespace {

/// Which of a layer's three products: its result, or the gradient for its input or its weights.
enum class Direction : uint8_t { forward, data, filter };

void product(Scene& s, const MatrixMul& param, const InputsOf<MatrixMul>& in) {
  s.flops = 2 * s.run(param, in).dst.layout.numel() * in.a.layout.shape().back();
}

void linear(Scene& s, int64_t inputs, int64_t outputs, Direction direction) {
  const int64_t tokens = (outputs > 10000 ? 256 : 2048) * s.scale;
  const TensorND x = s.random(Shape{tokens, inputs});
  const TensorND weight = s.random(Shape{outputs, inputs});
  if (direction == Direction::forward) return product(s, {}, {x, weight.permute({1, 0})});
  const TensorND grad = s.random(Shape{tokens, outputs});
  if (direction == Direction::data) return product(s, {}, {grad, weight});
  product(s, {}, {grad.permute({1, 0}), x});
}

void linear_with_gelu(Scene& s) {
  product(s, {MatrixMul::Activation::gelu},
          {s.random(Shape{2048 * s.scale, 768}), s.random(Shape{3072, 768}).permute({1, 0}),
           s.random(Shape{3072})});
}

struct Layer {
  const char* name;
  int64_t channels, filters, side, window, stride, groups = 1;
  bool channels_last = true;
  bool with_bias = false;
};

void convolution(Scene& s, const Layer& layer, Direction direction) {
  const Dims stride{layer.stride};
  const Dims padding{layer.window / 2};
  const Shape shape{16 * s.scale, layer.channels, layer.side, layer.side};
  const Shape filters{layer.filters, layer.channels / layer.groups, layer.window, layer.window};
  InputsOf<Convolution> in{s.images(shape, layer.channels_last),
                           s.images(filters, layer.channels_last)};
  if (layer.with_bias) in.bias = s.random(Shape{layer.filters});
  const TensorND y = s.run(Convolution{stride, padding, {}, layer.groups}, in).dst;
  s.flops = 2 * y.layout.numel() * filters[1] * layer.window * layer.window;
  if (direction == Direction::data) {
    s.run(ConvolutionBackwardData{stride, padding, {}, layer.groups}, {y, in.weight},
          {{.shape = shape}});
  } else if (direction == Direction::filter) {
    s.run(ConvolutionBackwardFilter{stride, padding, {}, layer.groups}, {y, in.src},
          {{.shape = filters}});
  }
}

void attention(Scene& s, bool in_f32, bool backward) {
  constexpr int64_t kTokens = 1024;
  const TensorLayout heads({2 * s.scale, 12, kTokens, 64}, in_f32 ? DType::f32 : s.dtype);
  const TensorND q = s.random(heads);
  const TensorND k = s.random(heads);
  const TensorND v = s.random(heads);
  const auto y = s.run(Attention{.causal = true}, {q, k, v});
  if (backward) s.run(AttentionBackward{.causal = true}, {s.random(heads), q, k, v, y.dst, y.lse});
  // Two products forward and five backward, on the half of the scores that is not masked.
  s.flops = (backward ? 5 : 2) * heads.numel() * kTokens;
}

}  // namespace

std::vector<Workload> dense_workloads() {
  std::vector<Workload> all;
  const auto add = [&](const std::string& name, auto play, auto... arguments) {
    all.push_back(scene_row("dense/" + name, [=](Scene& s) { play(s, arguments...); }));
  };
  const auto add_directions = [&](const std::string& name, auto play, auto... arguments) {
    add(name + "/forward", play, arguments..., Direction::forward);
    add(name + "/data", play, arguments..., Direction::data);
    add(name + "/filter", play, arguments..., Direction::filter);
  };
  add_directions("MatrixMul/768_to_3072", linear, 768, 3072);
  add_directions("MatrixMul/768_to_50304", linear, 768, 50304);
  add("MatrixMul/768_to_50257/forward", linear, 768, 50257, Direction::forward);
  add("MatrixMul/768_to_3072/bias_and_gelu", linear_with_gelu);
  add("Attention", attention, false, false);
  add("AttentionBackward", attention, false, true);
  add("Attention/f32", attention, true, false);
  add("AttentionBackward/f32", attention, true, true);
  for (const Layer& layer : {Layer{"7x7_at_224", 3, 64, 224, 7, 2},
                             {"3x3_at_56", 64, 64, 56, 3, 1},
                             {"3x3_at_56_NCHW", 64, 64, 56, 3, 1, 1, false},
                             {"1x1_at_28", 128, 256, 28, 1, 2},
                             {"3x3_at_7", 512, 512, 7, 3, 1},
                             {"depthwise_at_56", 144, 144, 56, 3, 1, 144}}) {
    add_directions(std::string("Convolution/") + layer.name, convolution, layer);
  }
  add("Convolution/3x3_at_56/bias", convolution, Layer{"", 64, 64, 56, 3, 1, 1, true, true},
      Direction::forward);
  return all;
}

}  // namespace tenon::bench
