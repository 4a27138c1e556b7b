#include "scene.h"

// The operators of a training step that memory bounds, at the sizes of GPT-2 124M and ResNet-18.
// Their results are not checked here; scripts/compare does that.

namespace tenon::bench {
namespace {

constexpr int64_t kWidth = 768;
constexpr LayoutHint kInF32{DType::f32};

enum class Pass : uint8_t { forward, backward };

TensorND tokens(Scene& s, int64_t width) { return s.random(Shape{8192 * s.scale, width}); }
TensorND f32_of(Scene& s, const Shape& shape) { return s.random({shape, DType::f32}, 0.1, 1); }
TensorND like(Scene& s, const TensorND& tensor) { return s.random(tensor.layout); }

void layer_norm(Scene& s, Pass pass) {
  const TensorND x = tokens(s, kWidth);
  const TensorND weight = f32_of(s, {kWidth});
  const auto y = s.run(LayerNorm{}, {x, weight, f32_of(s, {kWidth})});
  if (pass == Pass::forward) return;
  s.run(LayerNormBackward{}, {like(s, x), x, y.mean, y.rstd, weight}, {{}, kInF32, kInF32});
}

void rms_norm(Scene& s, Pass pass) {
  const TensorND x = tokens(s, kWidth);
  const TensorND weight = f32_of(s, {kWidth});
  const auto y = s.run(RmsNorm{}, {x, weight});
  if (pass == Pass::forward) return;
  s.run(RmsNormBackward{}, {like(s, x), x, y.rstd, weight}, {{}, kInF32});
}

void batch_norm(Scene& s, Pass pass, bool channels_last) {
  const TensorND x = s.images({32 * s.scale, 64, 56, 56}, channels_last);
  const TensorND weight = f32_of(s, {64});
  const auto y = s.run(BatchNorm{.relu = true}, {x, weight, f32_of(s, {64})});
  if (pass == Pass::forward) return;
  s.run(BatchNormBackward{.relu = true}, {like(s, x), x, y.mean, y.rstd, weight, y.dst},
        {{}, kInF32, kInF32});
}

void group_norm(Scene& s, Pass pass, bool channels_last) {
  const TensorND x = s.images({32 * s.scale, 64, 56, 56}, channels_last);
  const TensorND weight = f32_of(s, {64});
  const auto y = s.run(GroupNorm{.groups = 8}, {x, weight, f32_of(s, {64})});
  if (pass == Pass::forward) return;
  s.run(GroupNormBackward{.groups = 8}, {like(s, x), x, y.mean, y.rstd, weight},
        {{}, kInF32, kInF32});
}

void max_pooling(Scene& s, Pass pass, bool channels_last) {
  const TensorND x = s.images({16 * s.scale, 64, 112, 112}, channels_last);
  const auto y = s.run(Pooling{.window = {3}, .stride = {2}, .padding = {1}}, {x},
                       {{}, LayoutHint{DType::i32}});
  if (pass == Pass::forward) return;
  s.run(PoolingBackward{.window = {3}, .stride = {2}, .padding = {1}}, {like(s, y.dst), y.index},
        {{.shape = x.layout.shape()}});
}

void softmax(Scene& s, Pass pass, int axis) {
  const auto y = s.run(Softmax{axis}, {s.random(Shape{8 * s.scale, 1024, 1024})});
  if (pass == Pass::backward) s.run(SoftmaxBackward{axis}, {like(s, y.dst), y.dst});
}

/// The loss and its gradient in one pass.
void cross_entropy(Scene& s, int64_t classes) {
  const int64_t rows = 512 * s.scale;
  const TensorND labels = s.random({{rows}, DType::i32}, 0, static_cast<double>(classes - 1));
  s.run(CrossEntropy{}, {s.random(Shape{rows, classes}), labels}, {{}, LayoutHint{}});
}

void elemwise(Scene& s, Elemwise::Mode mode, int operands) {
  InputsOf<Elemwise> in{tokens(s, 2 * kWidth)};
  if (operands == 2) in.b = tokens(s, 2 * kWidth);
  s.run(Elemwise{mode}, in);
}

void add_bias(Scene& s) {
  s.run(Elemwise{Elemwise::Mode::add},
        {s.images({512 * s.scale, 512, 7, 7}, false), s.random(Shape{512, 1, 1})});
}

/// One tensor for each parameter of a transformer, in its usual mix of large and small.
std::vector<ConstTensorND> parameters(Scene& s) {
  std::vector<ConstTensorND> list;
  for (int64_t layer = 0; layer < 3 * s.scale / 2; ++layer) {
    for (const int64_t times : {3, 1, 4, 4}) {
      list.emplace_back(f32_of(s, {times * kWidth, kWidth}));
      list.emplace_back(f32_of(s, {times * kWidth}));
      list.emplace_back(f32_of(s, {kWidth}));
    }
  }
  return list;
}

void sgd(Scene& s) {
  const std::array lists{parameters(s), parameters(s), parameters(s)};
  s.run(Sgd{.momentum = 0.9}, {lists[0], lists[1], lists[2], f32_of(s, {})});
}

void adamw(Scene& s) {
  const std::array lists{parameters(s), parameters(s), parameters(s), parameters(s)};
  const TensorND step = s.random({{}, DType::i64}, 1, 9);
  s.run(AdamW{.copy_dtype = DType::bf16},
        {lists[0], lists[1], lists[2], lists[3], f32_of(s, {}), step});
}

void grad_norm(Scene& s) {
  const std::vector<ConstTensorND> grads = parameters(s);
  s.run(GradNorm{1}, {grads});
}

}  // namespace

std::vector<Workload> training_workloads() {
  std::vector<Workload> all;
  const auto add = [&](const std::string& name, auto play, auto... arguments) {
    all.push_back(scene_row("training/" + name, [=](Scene& s) { play(s, arguments...); }));
  };
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    const std::string suffix = pass == Pass::forward ? "" : "Backward";
    add("LayerNorm" + suffix, layer_norm, pass);
    add("RmsNorm" + suffix, rms_norm, pass);
    for (const bool channels_last : {false, true}) {
      const std::string ending = suffix + (channels_last ? "/NHWC" : "/NCHW");
      add("BatchNorm" + ending, batch_norm, pass, channels_last);
      add("GroupNorm" + ending, group_norm, pass, channels_last);
      add("Pooling" + ending, max_pooling, pass, channels_last);
    }
    add("Softmax" + suffix + "/rows", softmax, pass, 2);
    add("Softmax" + suffix + "/columns", softmax, pass, 1);
  }
  add("CrossEntropy/classes:50304", cross_entropy, 50304);
  add("CrossEntropy/classes:50257", cross_entropy, 50257);
  add("Elemwise/add", elemwise, Elemwise::Mode::add, 2);
  add("Elemwise/gelu", elemwise, Elemwise::Mode::gelu, 1);
  add("Elemwise/gelu_backward", elemwise, Elemwise::Mode::gelu_backward, 2);
  add("Elemwise/bias_on_7x7", add_bias);
  add("Dropout", [](Scene& s) { s.run(Dropout{0.1}, {tokens(s, 2 * kWidth)}); });
  add("Reduce/columns", [](Scene& s) { s.run(Reduce{.axes = {0}}, {tokens(s, 2 * kWidth)}); });
  add("Sgd", sgd);
  add("AdamW", adamw);
  add("GradNorm", grad_norm);
  return all;
}

}  // namespace tenon::bench
