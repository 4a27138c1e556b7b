#include "drivers/floats.h"

namespace tenon::test::pooling {
namespace {

using Mode = Pooling::Mode;

/// What the two directions share.
struct Scene {
  Pooling param;
  Shape src;
  DTypes dtypes{};

  std::string name() const { return to_string(param) + " of " + to_string(src); }

  /// At least the terms of any sum, in either direction.
  int64_t terms() const {
    int64_t product = 1;
    for (int axis = 0; axis + 2 < src.size(); ++axis) {
      const auto of = [&](const Dims& list) { return list.empty() ? 1 : list[axis % list.size()]; };
      product *=
          param.window.empty() ? std::max(src[axis + 2], of(param.output_size)) : of(param.window);
    }
    return product;
  }
};

PoolingBackward backward_of(const Pooling& op) {
  return {op.mode,     op.window,    op.stride,        op.padding,
          op.dilation, op.ceil_mode, op.count_padding, op.output_size};
}

std::vector<Scene> scenes() {
  const DTypes two = {DType::bf16, DType::f32};
  std::vector<Scene> all;
  for (const Mode mode : {Mode::max, Mode::average}) {
    all.insert(all.end(),
               {{{mode, {2}}, {0, 3, 4, 4}},
                {{mode, {2}}, {2, 0, 4}},
                {{mode, {2}}, {2, 3, 6, 70}},
                {{mode, {3}, {2}, {1}}, {2, 19, 7, 9}},
                {{mode, {3}, {2}, {1}}, {1, 2, 5, 131}},
                {{mode, {3}, {1}, {1}, {}, false, false}, {1, 8, 5, 37}},
                // Small windows on whole vectors of channels, and pixels that no window covers.
                {{mode, {3}, {2}, {1}}, {2, 16, 7, 10}},
                {{mode, {3}, {2}, {0, 2, 1, 0}, {}, true}, {1, 8, 6, 5}},
                {{mode, {2, 3}, {1}, {1, 0, 0, 2}, {}, false, false}, {1, 8, 3, 4}},
                {{mode, {1, 2}, {2}}, {1, 8, 4, 5}},
                {{mode, {3}, {3, 2}, {1}}, {2, 8, 2, 9}},
                {{mode, {3, 2}, {2, 3}, {0, 1, 2, 0}, {2, 1}, true}, {2, 5, 10, 11}},
                {{mode, {2}, {1}, {3}, {}, false, false}, {2, 3, 4}},  // Windows of only padding.
                {{mode, {2, 3, 2}, {1, 2, 2}, {1}}, {2, 4, 3, 5, 6}},
                {{.mode = mode, .output_size = {3, 4}}, {2, 17, 7, 10}},
                {{.mode = mode, .output_size = {7}}, {2, 3, 3}},
                {{mode}, {2, 40, 7, 7}},
                {{mode}, {3, 5, 1, 1}},
                {{mode}, {1, 3, 71, 71}, two},
                {{mode, {5}, {3}}, {1, 1, 5000}, two},
                {{mode, {2}}, {1, 1031, 2, 4}, two},
                {{mode, {3}, {2}, {1}}, {2, 64, 23, 24}, {DType::f32}}});
  }
  return all;
}

Scene random_scene(Generator& random) {
  Scene scene{{random.chance(0.5) ? Mode::max : Mode::average},
              {random.between(1, 2), random.between(1, random.chance(0.3) ? 20 : 4)}};
  Pooling& op = scene.param;
  const int64_t axes = random.between(1, 3);
  const bool adapts = random.chance(0.25);
  Dims after;
  for (int axis = 0; axis < axes; ++axis) {
    scene.src.push_back(random.between(1, 24 / axes / axes + 2));
    if (adapts) {
      op.output_size.push_back(random.between(1, 5));
      continue;
    }
    op.window.push_back(random.between(1, 3));
    op.stride.push_back(random.between(1, 3));
    op.dilation.push_back(random.chance(0.3) ? 2 : 1);
    op.padding.push_back(random.between(0, 2));
    after.push_back(random.between(0, 2));
    const int64_t reach = (op.window.back() - 1) * op.dilation.back() + 1;
    scene.src.back() = std::max(scene.src.back(), reach - op.padding.back() - after.back());
  }
  op.padding.append(after.from(0));
  op.ceil_mode = random.chance(0.5);
  op.count_padding = random.chance(0.5);
  return scene;
}

Case<Pooling> forward(const Scene& scene, std::optional<DType> index) {
  if (scene.param.mode == Mode::average) {
    return {scene.name(),
            scene.param,
            {data(scene.src, uniform(0.25, 2))},
            scene.dtypes,
            rounded_once(1, scene.terms() + 1)};
  }
  Case<Pooling> made{scene.name(), scene.param, {data(scene.src, quarters(-30, 10))}, scene.dtypes};
  if (index) {
    made.name += " with " + to_string(*index);
    made.hints.index = LayoutHint{index};
  }
  return made;
}

std::vector<Case<Pooling>> cases() {
  std::vector<Case<Pooling>> all;
  for (const Scene& scene : scenes()) {
    all.push_back(forward(scene, all.size() % 2 == 0 ? DType::i32 : DType::i64));
    if (scene.param.mode == Mode::average || !scene.dtypes.empty()) continue;
    all.push_back(forward(scene, {}));
    all.push_back(forward(scene, all.size() % 4 < 2 ? std::optional(DType::i64) : std::nullopt));
    all.back().name += " on specials";
    all.back().inputs.src = tied(scene.src, 20);
  }
  return all;
}

Case<Pooling> generate(Generator& random) {
  const Scene scene = random_scene(random);
  return forward(scene,
                 one_of<std::optional<DType>>(random, {std::nullopt, DType::i32, DType::i64}));
}

Case<PoolingBackward> backward(const Scene& scene) {
  const Input grad([=](DType dtype, Generator& random) {
    const auto op = Handle::naive().create_operator(scene.param);
    return uniform(0.25, 2).make(op.deduce_layout({{scene.src, dtype}}).dst.shape(), dtype, random);
  });
  Case<PoolingBackward> made{
      scene.name(), backward_of(scene.param),           {grad},
      scene.dtypes, rounded_once(1, scene.terms() + 1), {LayoutHint{{}, scene.src}}};
  if (scene.param.mode == Mode::average) return made;
  made.inputs.index = Input([=](DType /*of the data*/, Generator& random) {
    const LayoutHint index{random.chance(0.5) ? DType::i32 : DType::i64};
    const HostTensor src = uniform(0, 1).make(scene.src, DType::f32, random);
    return run(Handle::naive(), scene.param, {src}, {.index = index}).index.value();
  });
  return made;
}

std::vector<Case<PoolingBackward>> backward_cases() {
  std::vector<Case<PoolingBackward>> all;
  for (const Scene& scene : scenes()) all.push_back(backward(scene));
  for (const Pooling& param : {Pooling{Mode::max, {3}, {2}, {1}}, Pooling{Mode::max, {2}},
                               Pooling{Mode::max, {2}, {1}, {}, {2}}}) {
    for (const int64_t channels : {8, 19}) {
      all.push_back(backward({param, {2, channels, 4, 4}}));
      all.back().name += " with stray indices";
      all.back().inputs.index = indices({2, channels, 2, 2}, -3, 19);
    }
  }
  return all;
}

std::vector<Answer<Pooling>> answers() {
  const HostTensor row = f32({1, 1, 4}, {3, 6, 9, 12});
  const HostTensor image = wave({1, 1, 4, 5});
  const HintsOf<Pooling> indexed = {.index = LayoutHint{}};
  const Tolerance close = rounded_once(3);
  return {
      {"an overhanging window",
       {Mode::average, {3}, {2}, {}, {}, true},
       {row},
       {f32({1, 1, 2}, {6, 10.5})},
       {},
       close},
      {"no initial value escapes",
       {Mode::max, {2}},
       {f32({1, 1, 6}, {-kInf, -kInf, kNaN, 1, 1, kNaN})},
       {f32({1, 1, 3}, {-kInf, kNaN, kNaN}), i64({1, 1, 3}, {0, 2, 5})},
       indexed},
      {"the first of ties and of NaNs",
       {},
       {f32({1, 2, 3}, {1, 2, 2, 5, kNaN, kNaN})},
       {f32({1, 2, 1}, {2, kNaN}), i64({1, 2, 1}, {1, 1})},
       indexed},
      {"only padding",
       {Mode::max, {2}, {}, {2, 0}},
       {row},
       {f32({1, 1, 3}, {-kInf, 6, 12}), i64({1, 1, 3}, {-1, 1, 3})},
       indexed},
      {"the average of only padding",
       {Mode::average, {2}, {}, {0, 2}, {}, false, false},
       {row},
       {f32({1, 1, 3}, {4.5, 10.5, 0})}},
      {"no window starts past the end",
       {Mode::max, {1}, {2}, {}, {}, true},
       {row},
       {f32({1, 1, 2}, {3, 9})}},
      {"16-bit accumulation",
       {Mode::average},
       {filled({1, 2, 50, 100}, 20, DType::f16)},
       {filled({1, 2, 1, 1}, 20)},
       {},
       close},
      // From PyTorch.
      {"dilated",
       {Mode::max, {2}, {2}, {1}, {2}},
       {image},
       {f32({1, 1, 2, 3}, {1.5, 1.5, -0.5, 1.5, 1.5, 0.5}), i64({1, 1, 2, 3}, {6, 6, 8, 6, 6, 18})},
       indexed},
      {"padding counts",
       {Mode::average, {3}, {2}, {1}, {}, true},
       {image},
       {precisely({1, 1, 3, 3}, {0.166666667, 0.472222222, 0.361111111, 0.138888889, 0.388888889,
                                 0.277777778, 0.0833333333, 0.291666667, 0})},
       {},
       close},
      {"padding does not count",
       {Mode::average, {3}, {2}, {1}, {}, false, false},
       {image},
       {precisely({1, 1, 2, 3},
                  {0.375, 0.708333333, 0.8125, 0.208333333, 0.388888889, 0.416666667})},
       {},
       close},
      {"adaptive",
       {.mode = Mode::average, .output_size = {3, 2}},
       {image},
       {precisely({1, 1, 3, 2},
                  {0.333333333, 0.625, 0.375, 0.666666667, 0.416666667, 0.708333333})},
       {},
       close}};
}

std::vector<Refusal<Pooling>> refusals() {
  const HostTensor x = zeros({1, 1, 4, 4});
  return {{{}, {zeros({2, 3})}, "src f32[2,3] must be [N, C] and 1 to 3 spatial axes"},
          {{}, {zeros({1, 1, 4}, DType::u8)}, "src u8[1,1,4] must be a float"},
          {{}, {zeros({1, 1, 0})}, "axis 2 of src f32[1,1,0] is empty"},
          {{Mode::max, {2, 2, 2}}, {x}, "window = [2,2,2] does not suit 2 spatial axes"},
          {{Mode::max, {2}, {0}}, {x}, "stride = [0] must lie from 1 up to 2^30"},
          {{Mode::max, {2}, {}, {-1}}, {x}, "padding = [-1] must lie from 0 up to 2^30"},
          {{.window = {2}, .output_size = {2}}, {x}, "give window or output_size, not both"},
          {{.stride = {2}}, {x}, "stride, padding and dilation need a window"},
          {{.window = {3}, .dilation = {2}},
           {x},
           "a window that spans 5 does not fit axis 2 of src f32[1,1,4,4] and its padding"}};
}

void refuses_hints(const Handle& handle, Generator& /*random*/) {
  const HostTensor x = zeros({1, 1, 4});
  const PoolingBackward halving{Mode::average, {2}};
  expect_refusal("Pooling: mode average gives no index",
                 [&] { run(handle, Pooling{Mode::average}, {x}, {.index = LayoutHint{}}); });
  expect_refusal("PoolingBackward: a hint must give the shape of grad_src",
                 [&] { run(handle, halving, {x}); });
  expect_refusal("PoolingBackward: grad_dst f32[1,1,4] must be f32[1,1,2]", [&] {
    run(handle, halving, {x}, {LayoutHint{{}, x.shape()}});
  });
}

void gradient(const Handle& handle, Generator& random) {
  for (const Mode mode : {Mode::max, Mode::average}) {
    for (const Pooling& param :
         {Pooling{mode, {3, 2}, {2, 1}, {1, 1, 0, 1}, {1, 2}, true, random.chance(0.5)},
          Pooling{.mode = mode, .output_size = {3, 2}}}) {
      HostTensor src = sample({1, 2, 4, 3}, random);
      HintsOf<Pooling> hints;
      if (mode == Mode::max) hints.index = LayoutHint{};
      const auto of_src = [&](const HostTensor& grad) {
        return run(handle, backward_of(param), {grad, run(handle, param, {src}, hints).index},
                   {LayoutHint{{}, src.shape()}})
            .grad_src;
      };
      check_gradient_by(
          src, [&] { return run(handle, param, {src}).dst; }, of_src, random);
    }
  }
}

const bool kRegistered = register_spec<Pooling>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = refusals(),
    .laws = {{"hints that are refused", refuses_hints}},
    .images = true,
});

const HintsOf<PoolingBackward> kRowOfFour = {LayoutHint{{}, Shape{1, 1, 4}}};

const bool kBackwardRegistered = register_spec<PoolingBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(2),
    .cases = backward_cases(),
    .generate = [](Generator& random) { return backward(random_scene(random)); },
    .answers = {{"an overhanging window",
                 {Mode::average, {3}, {2}, {}, {}, true},
                 {f32({1, 1, 2}, {3, 4})},
                 {f32({1, 1, 4}, {1, 1, 3, 2})},
                 kRowOfFour},
                {"windows that share a maximum",
                 {Mode::max, {2}, {1}},
                 {f32({1, 1, 3}, {1, 2, -4}), i64({1, 1, 3}, {1, 1, 3})},
                 {f32({1, 1, 4}, {0, 3, 0, -4})},
                 kRowOfFour},
                {"indices are not followed",
                 {Mode::max, {2}, {1}},
                 {f32({1, 1, 3}, {1, kNaN, 4}), i64({1, 1, 3}, {3, -1, (int64_t{1} << 32) + 2})},
                 {zeros({1, 1, 4})},
                 kRowOfFour},
                {"16-bit accumulation",
                 {.mode = Mode::average, .output_size = {3000}},
                 {filled({1, 1, 3000}, 1, DType::f16)},
                 {f32({1, 1, 1}, {3000})},
                 {LayoutHint{{}, Shape{1, 1, 1}}}}},
    .layout_errors = {{{}, {zeros({1, 1, 1})}, "mode max needs index"},
                      {{Mode::average},
                       {zeros({1, 1, 1}), i64({1, 1, 1}, {0})},
                       "mode average takes no index"},
                      {{},
                       {zeros({1, 1, 1}), zeros({1, 1, 1})},
                       "index f32[1,1,1] must be i32[1,1,1] or i64[1,1,1]"}},
    .gradients = {{"src", gradient}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::pooling
