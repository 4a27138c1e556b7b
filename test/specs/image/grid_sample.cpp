#include "specs/terms.h"

namespace tenon::test::grid_sample {
namespace {

using enum GridSample::Mode;
using Padding = GridSample::Padding;
constexpr Padding kZeros = Padding::zeros, kBorder = Padding::border, kMirror = Padding::reflection;

/// Multiples of 1 / `parts`, up to `reach` either way. Their positions in pixels are exact in f32,
/// so every backend agrees about a tie, and nearly all sums are exact.
Input fractions(const Shape& shape, int64_t parts, double reach) {
  return data(shape, {[=](HostTensor& tensor, Generator& random) {
                const auto most = static_cast<int64_t>(reach * static_cast<double>(parts));
                for (int64_t i = 0; i < tensor.numel(); ++i)
                  tensor.set(i, static_cast<double>(random.between(-most, most)) / parts);
              }});
}

struct Scene {
  GridSample param;
  Shape src;
  int64_t rows, columns;
  DTypes dtypes{};
  double reach = 1.5;
  std::vector<double> odd_coordinates{};

  std::string name() const {
    return to_string(param) + " of " + to_string(src) + " at " + to_string(Shape{rows, columns}) +
           (odd_coordinates.empty() ? "" : ", with odd coordinates");
  }
  Input image() const { return fractions(src, 1, 2); }
  Input grid() const {
    const Input points = fractions({src[0], rows, columns, 2}, param.mode == cubic ? 2 : 16, reach);
    return wide_if(columns % 2 == 0, sprinkled(points, odd_coordinates));
  }
};

std::vector<Scene> scenes() {
  const DTypes f32 = {DType::f32};
  std::vector<Scene> all = {{{}, {0, 2, 3, 4}, 2, 2},
                            {{}, {2, 0, 3, 4}, 2, 2},
                            {{}, {2, 3, 3, 4}, 0, 2},
                            {{cubic, kMirror, true}, {1, 2, 1, 2}, 3, 5, {}, 7},
                            {{cubic, kMirror}, {1, 2, 2, 1}, 3, 5, {}, 7},
                            // Every width of vector, and more than one slab of planes.
                            {{}, {1, 47, 3, 4}, 2, 3},
                            {{}, {1, 6, 3, 4}, 2, 3},
                            {{}, {1, 2, 1, 1}, 2, 3},
                            {{nearest}, {1, 40, 3, 4}, 2, 3},
                            {{cubic}, {1, 16, 3, 4}, 2, 3},
                            // More than one slab of rows.
                            {{}, {1, 264, 2, 3}, 1, 3, {DType::f32, DType::bf16}},
                            // Too few points to turn the planes for.
                            {{}, {2, 35, 9, 11}, 1, 3, {DType::f32, DType::f16, DType::f64}},
                            // A plane so large that its slabs are narrow.
                            {{cubic}, {1, 18, 65, 64}, 17, 16, f32},
                            // Threads share slabs, and the last block is short.
                            {{linear, kBorder}, {1, 3, 19, 23}, 70, 61, {DType::f32, DType::bf16}},
                            {{cubic}, {3, 1, 19, 23}, 30, 27, f32},
                            // Every point taps the same pixels, or none.
                            {{}, {1, 4, 2, 2}, 40, 30, f32, 0},
                            {{}, {1, 4, 2, 2}, 40, 30, f32, 60}};
  for (const GridSample::Mode mode : {nearest, linear, cubic}) {
    for (const Padding padding : {kZeros, kBorder, kMirror}) {
      all.push_back({{mode, padding, mode == linear},
                     {1, 3, 4, 5},
                     3,
                     6,
                     {},
                     5,
                     {kNaN, kInf, -kInf, 3e38, -0x1p31, 0x1p24}});
    }
  }
  return all;
}

Scene random_scene(Generator& random) {
  return {{one_of<GridSample::Mode>(random, {nearest, linear, linear, cubic}),
           one_of<Padding>(random, {kZeros, kBorder, kMirror}), random.chance(0.5)},
          {random.between(1, 2), one_of<int64_t>(random, {1, 2, 3, 4, 8, 13}), random.between(1, 7),
           random.between(1, 9)},
          random.between(1, 4),
          random.between(1, 7),
          {},
          random.chance(0.3) ? 5 : 1.5};
}

GridSampleBackward backward_of(const GridSample& op) {
  return {op.mode, op.padding, op.align_corners};
}

Case<GridSample> forward(const Scene& scene) {
  return {scene.name(), scene.param, {scene.image(), scene.grid()}, scene.dtypes};
}

const HintsOf<GridSampleBackward> kBoth = {LayoutHint{}, LayoutHint{}};

Case<GridSampleBackward> backward(const Scene& scene) {
  const Input grad = fractions({scene.src[0], scene.src[1], scene.rows, scene.columns}, 1, 2);
  return {scene.name(),
          backward_of(scene.param),
          {grad, scene.image(), scene.grid()},
          scene.dtypes,
          std::nullopt,
          kBoth};
}

Case<GridSampleBackward> random_backward(Generator& random) {
  Case<GridSampleBackward> made = backward(random_scene(random));
  if (random.chance(0.2)) made.hints.grad_src.reset();
  if (random.chance(0.2)) made.hints.grad_grid.reset();
  return made;
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Scene&)) {
  std::vector<Case<Op>> all;
  for (const Scene& scene : scenes()) all.push_back(make(scene));
  return all;
}

void centres_give_the_image(const Handle& handle, Generator& random) {
  const Scene scene = random_scene(random);
  const HostTensor src = sample(scene.src.with(0, 1), random);
  const HostTensor grid =
      run(handle, AffineGrid{{scene.src[2], scene.src[3]}, scene.param.align_corners},
          {precisely({1, 2, 3}, {1, 0, 0, 0, 1, 0})})
          .grid;
  expect_same("dst", run(handle, scene.param, {src, grid}).dst, src, rounded_once(64));
}

void both_gradients(const Handle& handle, Generator& random) {
  const bool aligns = random.chance(0.5);
  for (const GridSample op :
       {GridSample{linear, kMirror, aligns}, GridSample{linear, kBorder, !aligns},
        GridSample{cubic, one_of<Padding>(random, {kZeros, kBorder, kMirror}), aligns}}) {
    HostTensor src = sample({1, 2, 3, 3}, random);
    HostTensor grid = uniform(-1.6, 1.6).make({1, 2, 2, 2}, DType::f64, random);
    const auto sampled = [&] { return run(handle, op, {src, grid}).dst; };
    const auto grads = [&](const HostTensor& grad) {
      return run(handle, backward_of(op), {grad, src, grid}, kBoth);
    };
    check_gradient_by(
        src, sampled, [&](const HostTensor& grad) { return grads(grad).grad_src.value(); }, random);
    check_gradient_by(
        grid, sampled, [&](const HostTensor& grad) { return grads(grad).grad_grid.value(); },
        random);
  }
}

/// Points on the middle row.
HostTensor along_x(const std::vector<double>& xs, DType dtype = DType::f32) {
  std::vector<double> pairs;
  for (const double x : xs) pairs.insert(pairs.end(), {x, 0});
  return {{1, 1, static_cast<int64_t>(xs.size()), 2}, dtype, pairs};
}

HostTensor row_of(const std::vector<double>& values, DType dtype = DType::f32) {
  return {{1, 1, 1, static_cast<int64_t>(values.size())}, dtype, values};
}

HostTensor stripes() {
  HostTensor row({1, 1, 1, 1500}, DType::f16);
  for (int64_t i = 0; i < row.numel(); ++i) row.set(i, static_cast<double>(i % 2));
  return row;
}

const HostTensor kRow = row_of({1, 2, 4, 8});
/// These lie at the pixels -1.5, -0.5, 0.5, 1.5, 3 and 5.
const HostTensor kPoints = along_x({-1.5, -1, -0.5, 0, 0.75, 1.75});
const HostTensor kFar = along_x({kNaN, kInf, -3e38});

const bool kForward = register_spec<GridSample>({
    .dtypes = kFloats,
    .tolerance = rounded_once(2),
    .cases = cases(forward),
    .generate = [](Generator& random) { return forward(random_scene(random)); },
    .answers =
        {{"zeros", {}, {kRow, kPoints}, {row_of({0, 0.5, 1.5, 3, 8, 0})}},
         {"border", {linear, kBorder}, {kRow, kPoints}, {row_of({1, 1, 1.5, 3, 8, 8})}},
         {"reflection", {linear, kMirror}, {kRow, kPoints}, {row_of({1.5, 1, 1.5, 3, 8, 4})}},
         {"ties go to the even pixel", {nearest}, {kRow, kPoints}, {row_of({0, 1, 1, 4, 8, 0})}},
         {"corners", {linear, kZeros, true}, {kRow, along_x({-1, 0, 1})}, {row_of({1, 3, 8})}},
         {"cubic", {cubic}, {kRow, along_x({0})}, {row_of({(19 * 6 - 3 * 9) / 32.0})}},
         {"far away, in zeros", {}, {kRow, kFar}, {row_of({kNaN, 0, 0})}},
         {"far away, past a border", {nearest, kBorder}, {kRow, kFar}, {row_of({kNaN, 8, 1})}},
         {"far away, in a mirror", {linear, kMirror}, {kRow, kFar}, {row_of({kNaN, 3, 3})}},
         {"a NaN pixel stays out of the padding",
          {},
          {row_of({kNaN, 2, 4, kNaN}), along_x({-2, 0, 2})},
          {row_of({0, 3, 0})}},
         {"coordinates in 16 bits",
          {},
          {stripes(), along_x({0.5009765625}, DType::f16)},
          {row_of({0.7676})}},
         {"a huge f32 coordinate beside 16-bit data",
          {},
          {stripes(), along_x({3e38})},
          {row_of({0})}}},
    .layout_errors = {{{}, {zeros({1, 1, 0, 4}), kPoints}, "src f32[1,1,0,4] has no pixels"},
                      {{}, {zeros({1, 1, 4}), kPoints}, "src f32[1,1,4] must have rank 4"},
                      {{}, {kRow, zeros({2, 1, 3, 2})}, "grid f32[2,1,3,2] must be f32[1,1,3,2]"}},
    .laws = {{"the centres of the pixels give the image", centres_give_the_image}},
    .images = true,
});

const bool kBackward = register_spec<GridSampleBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(2, 16),
    .cases = cases(backward),
    .generate = random_backward,
    .answers = {{"a border holds a point still",
                 {linear, kBorder},
                 {row_of({1, 10, 100}), kRow, along_x({-1.5, 0, 0.875})},
                 {row_of({1, 5, 5, 100}), along_x({0, 40, 0})},
                 kBoth},
                {"a mirror turns the slope",
                 {linear, kMirror},
                 {row_of({1}), kRow, along_x({1.5})},
                 {row_of({0, 0, 0.5, 0.5}), along_x({-8})},
                 kBoth},
                {"a NaN point",
                 {},
                 {row_of({1}), kRow, along_x({kNaN})},
                 {row_of({0, 0, 0, 0}), f32({1, 1, 1, 2}, {kNaN, kNaN})},
                 kBoth}},
    .layout_errors = {{{}, {kRow, kRow, kPoints}, "grad_dst f32[1,1,1,4] must be f32[1,1,1,6]"}},
    .gradients = {{"for the image and the grid", both_gradients}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::grid_sample
