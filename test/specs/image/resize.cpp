#include <cmath>

#include "drivers/floats.h"

namespace tenon::test::resize {
namespace {

using Mode = Resize::Mode;

const DTypes kFloatsAndBytes = {DType::u8, DType::f16, DType::bf16, DType::f32, DType::f64};

/// What the two directions share.
struct Scene {
  Resize param;
  Shape src;
  DTypes dtypes{};

  std::string name() const { return to_string(param) + " of " + to_string(src); }
  bool copies() const { return param.mode == Mode::nearest || param.mode == Mode::nearest_exact; }

  Shape dst() const {
    return Handle::naive().create_operator(param).deduce_layout({{src, DType::f32}}).dst.shape();
  }

  /// For sums in which a pixel of `to` gathers from `from`.
  Tolerance tolerance(const Shape& from, const Shape& to) const {
    int64_t terms = 1;
    for (int axis = 2; axis < src.size(); ++axis)
      terms *= (param.mode == Mode::cubic ? 4 : 2) * ((from[axis] + to[axis] - 1) / to[axis]);
    return rounded_once(2, terms);
  }
};

ResizeBackward backward_of(const Resize& op) {
  return {op.mode,      op.size,        op.scale,        op.align_corners,
          op.antialias, op.scale_depth, op.scale_height, op.scale_width};
}

Resize smoothed(Mode mode, const Dims& size) {
  return {.mode = mode, .size = size, .antialias = true};
}

std::vector<Scene> scenes() {
  const DTypes two = {DType::bf16, DType::f32};
  std::vector<Scene> all;
  for (const Mode mode : {Mode::nearest_exact, Mode::linear}) {
    all.insert(all.end(), {{{mode, {3}}, {0, 3, 4, 4}},
                           {{mode, {3}}, {2, 0, 4}},
                           {{mode, {3, 4}}, {2, 3, 3, 4}},
                           {{mode, {}, 2}, {1, 3, 3, 37}},    // Rows of several vectors.
                           {{mode, {5, 19}}, {1, 3, 7, 70}},  // Bands that are turned.
                           {{mode, {3, 5}}, {2, 16, 2, 3}},   // Channels that fill vectors,
                           {{mode, {2, 3}}, {1, 70, 3, 4}},   // and that leave some over.
                           {{mode, {2, 2}}, {1, 32, 3, 9}},   // Taps that do not overlap.
                           {{mode, {2, 4, 5}}, {2, 5, 3, 3, 2}},
                           {{mode, {4, 4}}, {3, 33, 2, 3}, two},  // Many planes in a band.
                           {{mode, {4500}}, {1, 2, 3001}, two},   // Several pieces.
                           {{mode, {2, 21}}, {1, 208, 1, 8}, {DType::f32}},
                           {{mode, {}, 2}, {2, 8, 33, 32}, {DType::f32}}});  // Several threads.
  }
  all.insert(all.end(), {{{.mode = Mode::nearest, .scale = 1.7, .scale_height = 0.6}, {2, 2, 5, 9}},
                         {{Mode::nearest, {3, 5}}, {5, 7, 2, 3}},
                         {{Mode::cubic, {7, 23}}, {1, 3, 4, 9}},
                         {{Mode::cubic, {1, 6}, {}, true}, {1, 2, 4, 1}},
                         {smoothed(Mode::linear, {3, 5}), {1, 3, 17, 41}},
                         {smoothed(Mode::cubic, {3, 6}), {1, 4, 9, 18}},
                         {smoothed(Mode::cubic, {2}), {1, 1, 5000}, two}});
  return all;
}

Scene random_scene(Generator& random) {
  Scene scene{{static_cast<Mode>(random.between(0, 3))},
              {random.between(1, 2), random.between(1, random.chance(0.3) ? 17 : 3)}};
  Resize& op = scene.param;
  op.align_corners = !scene.copies() && random.chance(0.3);
  op.antialias = !scene.copies() && random.chance(0.3);
  const int64_t axes = random.between(1, 3);
  const int64_t longest = 36 / axes / axes;
  for (int axis = 0; axis < axes; ++axis) scene.src.push_back(random.between(1, longest));
  if (random.chance(0.3)) {
    op.scale = static_cast<double>(random.between(10, 20)) / 10;
    op.scale_width = (static_cast<double>(random.between(1, longest)) + 0.25) /
                     static_cast<double>(scene.src.back());
    return scene;
  }
  for (int axis = 0; axis < axes; ++axis) op.size.push_back(random.between(1, longest));
  return scene;
}

Case<Resize> forward(const Scene& scene) {
  if (scene.copies()) return {scene.name(), scene.param, {data(scene.src)}, scene.dtypes};
  return {scene.name(),
          scene.param,
          {numbers(scene.src, 1, 2)},
          scene.dtypes,
          scene.tolerance(scene.src, scene.dst())};
}

Case<ResizeBackward> backward(const Scene& scene) {
  return {scene.name(),
          backward_of(scene.param),
          {numbers(scene.dst(), 1, 2)},
          scene.dtypes,
          scene.tolerance(scene.dst(), scene.src),
          {LayoutHint{{}, scene.src}}};
}

/// Each scene, and a few in which NaN must reach only the pixels that have a weight for it.
template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Scene&), Input InputsOf<Op, Input>::*input) {
  std::vector<Case<Op>> all;
  for (const Scene& scene : scenes()) all.push_back(make(scene));
  for (const Scene& scene : {Scene{{Mode::linear, {}, 3}, {1, 3, 4, 9}, kFloats},
                             Scene{smoothed(Mode::cubic, {5, 9}), {1, 16, 15, 27}, {DType::f32}}}) {
    all.push_back(make(scene));
    all.back().name += " with NaN";
    all.back().inputs.*input = sprinkled(all.back().inputs.*input, {kNaN, kNaN});
  }
  return all;
}

HostTensor row(const std::vector<double>& values, DType dtype = DType::f32) {
  return {{1, 1, std::ssize(values)}, dtype, values};
}

std::vector<Answer<Resize>> answers() {
  std::vector<double> steps;
  double level = 0;
  for (const int count : {10, 10, 11, 10}) steps.insert(steps.end(), count, level++);
  const HostTensor ramp = row({0, 1, 2, 3});
  const HostTensor bumpy = row({1, 4, 2, 8, 5, 7});
  const Tolerance close = rounded_once(8);
  return {
      {"a coordinate on a boundary", {Mode::nearest_exact, {41}}, {ramp}, {row(steps)}},
      {"nearest rounds down", {Mode::nearest, {3}}, {ramp}, {row({0, 1, 2})}},
      {"a scale gives the step", {Mode::linear, {}, 0.625}, {ramp}, {row({0.3, 1.9})}, {}, close},
      {"linear in two dimensions",
       {Mode::linear, {2, 4}},
       {f32({1, 1, 1, 2}, {0, 4})},
       {f32({1, 1, 2, 4}, {0, 1, 3, 4, 0, 1, 3, 4})}},
      {"a weight of 0 hides NaN and infinity",
       {Mode::linear, {5}, {}, true},
       {row({1, kNaN, kInf})},
       {row({1, kNaN, kNaN, kNaN, kInf})},
       {},
       kEqual},
      {"cubic",
       {Mode::cubic, {4}},
       {bumpy},
       {row({1.75, 1.92578125, 7.8828125, 6.44140625})},
       {},
       close},
      {"linear with antialias",
       smoothed(Mode::linear, {2}),
       {bumpy},
       {row({3.25, 5.875})},
       {},
       close},
      {"cubic with antialias",
       smoothed(Mode::cubic, {3}),
       {bumpy},
       {row({2.20083682, 4.95801527, 6.41841004})},
       {},
       close},
      {"bytes round half up",
       {Mode::linear, {4}},
       {row({0, 2}, DType::u8)},
       {row({0, 1, 2, 2}, DType::u8)}},
      {"bytes saturate",
       {Mode::cubic, {4}},
       {row({0, 255}, DType::u8)},
       {row({0, 58, 197, 255}, DType::u8)}}};
}

std::vector<Refusal<Resize>> refusals() {
  const HostTensor line = zeros({1, 1, 4});
  return {{{.size = {2}}, {zeros({4, 4})}, "src f32[4,4] must be [N, C] and 1 to 3 spatial axes"},
          {{.size = {2}}, {zeros({1, 1, 4}, DType::i32)}, "src i32[1,1,4] must be a float or u8"},
          {{.size = {2}},
           {zeros({1, 1, 0})},
           "the spatial extents of src f32[1,1,0] must lie from 1 up to 2^30"},
          {{}, {line}, "give either size or a scale"},
          {{.size = {2}, .scale = 2}, {line}, "give either size or a scale"},
          {{.size = {2, 2}}, {line}, "size = [2,2] does not suit 1 spatial axes"},
          {{.size = {0}}, {line}, "size = [0] must lie from 1 up to 2^30"},
          {{.size = {2}, .align_corners = true}, {line}, "mode nearest takes no align_corners"},
          {{.size = {2}, .antialias = true}, {line}, "mode nearest takes no antialias"},
          {{.scale_height = 2}, {line}, "src f32[1,1,4] has no axis for scale_height"},
          {{.scale_width = 2}, {zeros({1, 1, 4, 4})}, "axis 2 of src f32[1,1,4,4] has no scale"},
          {{.scale = 0.2},
           {line},
           "a scale of 0.2 must give axis 2 of src f32[1,1,4] an extent from 1 up to 2^30"},
          {{.scale = kNaN},
           {line},
           "a scale of nan must give axis 2 of src f32[1,1,4] an extent from 1 up to 2^30"}};
}

void nearest_is_exact(const Handle& handle, Generator& random) {
  const int64_t from = random.between(1, 300);
  const int64_t to = random.between(1, 300);
  for (const int64_t halves : {0, 1}) {
    const Resize param{halves == 0 ? Mode::nearest : Mode::nearest_exact, {to}};
    const HostTensor dst = run(handle, param, {iota({1, 1, from})}).dst;
    for (int64_t i = 0; i < to; ++i) {
      const int64_t source = (2 * i + halves) * from / (2 * to);
      expect_that(dst.get(i) == static_cast<double>(source),
                  "pixel " + std::to_string(i) + " of " + to_string(param));
    }
  }
}

void flat_bytes_stay_flat(const Handle& handle, Generator& random) {
  const Scene scene = random_scene(random);
  expect_same("dst", run(handle, scene.param, {filled(scene.src, 254, DType::u8)}).dst,
              filled(scene.dst(), 254, DType::u8));
}

void refuses_hints(const Handle& handle, Generator& /*random*/) {
  const auto call = [&](const ResizeBackward& param, const std::optional<Shape>& shape) {
    return [=] { run(handle, param, {zeros({1, 1, 4})}, {LayoutHint{{}, shape}}); };
  };
  expect_refusal("ResizeBackward: a hint must give the shape of grad_src", call({}, {}));
  expect_refusal("ResizeBackward: grad_src f32[1,4] must have rank 3", call({}, Shape{1, 4}));
  expect_refusal("ResizeBackward: grad_dst f32[1,1,4] must be f32[1,1,6]",
                 call({.scale = 2}, Shape{1, 1, 3}));
}

void gradient(const Handle& handle, Generator& random) {
  for (const Scene& scene : {Scene{{Mode::nearest, {5, 2}}, {1, 2, 2, 3}},
                             Scene{{Mode::linear, {}, 1.7}, {1, 1, 2, 2, 3}},
                             Scene{{Mode::cubic, {3, 7}, {}, true}, {1, 1, 4, 3}},
                             Scene{smoothed(Mode::cubic, {3}), {2, 1, 8}}}) {
    HostTensor src = sample(scene.src, random);
    const auto of_src = [&](const HostTensor& grad) {
      return run(handle, backward_of(scene.param), {grad}, {LayoutHint{{}, scene.src}}).grad_src;
    };
    check_gradient_by(
        src, [&] { return run(handle, scene.param, {src}).dst; }, of_src, random);
  }
}

const bool kRegistered = register_spec<Resize>({
    .dtypes = kFloatsAndBytes,
    .cases = cases(forward, &InputsOf<Resize, Input>::src),
    .generate = [](Generator& random) { return forward(random_scene(random)); },
    .answers = answers(),
    .layout_errors = refusals(),
    .laws = {{"the nearest pixel is exact", nearest_is_exact},
             {"a flat image of bytes stays flat", flat_bytes_stay_flat}},
    .images = true,
});

HintsOf<ResizeBackward> row_of(int64_t extent) { return {LayoutHint{{}, Shape{1, 1, extent}}}; }

const bool kBackwardRegistered = register_spec<ResizeBackward>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = cases(backward, &InputsOf<ResizeBackward, Input>::grad_dst),
    .generate = [](Generator& random) { return backward(random_scene(random)); },
    .answers =
        {{"linear", {Mode::linear}, {row({1, 4, 8, 2})}, {row({6, 9})}, row_of(2)},
         {"pixels that were not read", {}, {row({1, kNaN})}, {row({1, 0, kNaN, 0})}, row_of(4)},
         {"16-bit accumulation",
          {},
          {filled({1, 1, 3000}, 1, DType::f16)},
          {row({3000})},
          row_of(1)}},
    .layout_errors = {{{}, {zeros({1, 1, 4}, DType::u8)}, "grad_dst u8[1,1,4] must be a float"}},
    .laws = {{"hints that are refused", refuses_hints}},
    .gradients = {{"src", gradient}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::resize
