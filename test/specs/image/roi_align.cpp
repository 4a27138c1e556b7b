#include "drivers/floats.h"

namespace tenon::test::roi_align {
namespace {

/// What the two directions share.
struct Scene {
  RoiAlign param;
  Shape src;
  int64_t count;  ///< Of boxes.
  DTypes dtypes{};
  std::vector<double> odd{};  ///< Coordinates that take the place of some others.

  std::string name() const {
    return to_string(param) + " of " + to_string(src) + " in " + std::to_string(count) + " boxes";
  }
  Shape dst() const { return {count, src[1], param.output_size[0], param.output_size.back()}; }

  /// Boxes that may overhang the image, and of which a few are inside out.
  Input boxes() const {
    const Input made([*this](DType dtype, Generator& random) {
      HostTensor all({count, 5}, dtype);
      for (int64_t box = 0; box < count; ++box) {
        all.set(5 * box, static_cast<double>(random.between(0, src[0] - 1)));
        for (const int axis : {0, 1}) {
          const int64_t extent = 8 * src[3 - axis];
          const int64_t start = random.between(-16, extent);
          const int64_t end = start + random.between(-8, extent);
          all.set(5 * box + 1 + axis, static_cast<double>(start) / 8 / param.spatial_scale);
          all.set(5 * box + 3 + axis, static_cast<double>(end) / 8 / param.spatial_scale);
        }
        if (box < std::ssize(odd)) all.set(5 * box + 1 + box % 4, odd[box]);
      }
      return all;
    });
    return count % 2 == 0 ? widened(made) : made;
  }
};

RoiAlignBackward backward_of(const RoiAlign& op) {
  return {op.output_size, op.spatial_scale, op.sampling_ratio, op.aligned};
}

std::vector<Scene> scenes() {
  const DTypes two = {DType::bf16, DType::f32};
  const std::vector<double> odd = {kNaN, -kInf, 1e30, 1e9, -1e9, -3e4, 6e4, kInf};
  return {{{{2}}, {2, 3, 4, 5}, 0},
          {{{2}}, {2, 0, 4, 5}, 3},
          {{{2}}, {2, 3, 0, 5}, 3},
          {{{3, 2}, 0.5, 2}, {2, 19, 6, 7}, 5},
          {{{2, 5}, 1, -1, true}, {3, 1, 9, 40}, 6},
          {{{1}, 0.3, 0}, {1, 8, 5, 3}, 4},
          {{{2}, 1, 1024, true}, {1, 2, 4, 4}, 1},
          {{{2, 3}}, {2, 2, 5, 6}, 8, {}, odd},
          {{{3}, 1, 2, true}, {1, 2, 5, 6}, 10, {}, odd},
          {{{2}, 1, 2}, {1, 70, 5, 4}, 4, two},               // Two blocks of channels.
          {{{2}, 0.25, -1, true}, {1, 3, 40, 90}, 2, two},    // Only parts are turned.
          {{{2}, 1, 1}, {1, 3, 19, 17}, 300, {DType::f32}}};  // Several threads, tiles and votes.
}

Scene random_scene(Generator& random) {
  return {{{random.between(1, 4), random.between(1, 4)},
           one_of<double>(random, {1, 0.25, 0.3}),
           random.between(-1, 3),
           random.chance(0.5)},
          {random.between(1, 2), random.between(1, random.chance(0.2) ? 17 : 3),
           random.between(1, 9), random.between(1, 9)},
          random.between(1, 5)};
}

Case<RoiAlign> forward(const Scene& scene) {
  return {scene.name(),
          scene.param,
          {numbers(scene.src, 1, 2), scene.boxes()},
          scene.dtypes,
          rounded_once(2, scene.src[2] + scene.src[3])};
}

Case<RoiAlignBackward> backward(const Scene& scene) {
  return {
      scene.name(), backward_of(scene.param),         {numbers(scene.dst(), 1, 2), scene.boxes()},
      scene.dtypes, rounded_once(2, 4 * scene.count), {LayoutHint{{}, scene.src}}};
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Scene&)) {
  std::vector<Case<Op>> all;
  for (const Scene& scene : scenes()) all.push_back(make(scene));
  return all;
}

/// Pixel (y, x) is 4 y + x, so a bin that lies inside gives the value at its centre.
const HostTensor kSlope = iota({1, 1, 4, 4});

HostTensor box(double x1, double y1, double x2, double y2) {
  return f32({1, 5}, {0, x1, y1, x2, y2});
}
HostTensor bins(const std::vector<double>& values) {
  return f32({1, 1, 1, std::ssize(values)}, values);
}

std::vector<Answer<RoiAlign>> answers() {
  const RoiAlign aligned{.output_size = {1, 2}, .aligned = true};
  return {
      {"pixels at whole coordinates", {{1, 2}, 0.5}, {kSlope, box(0, 2, 4, 6)}, {bins({8.5, 9.5})}},
      {"aligned", aligned, {kSlope, box(0, 1, 4, 3)}, {bins({6.5, 8.5})}},
      {"a point is stretched to a pixel", {{1}}, {kSlope, box(1, 1, 1, 1)}, {bins({7.5})}},
      {"unless it is aligned", aligned, {kSlope, box(1, 1, 1, 1)}, {bins({0, 0})}},
      {"inside out", {{1, 2}, 1, 2, true}, {kSlope, box(4, 3, 0, 1)}, {bins({8.5, 6.5})}},
      {"samples up to a pixel outside count",
       {{1, 7}, 1, 1},
       {kSlope, box(-2.5, 0.5, 4.5, 1.5)},
       {bins({0, 4, 4, 5, 6, 7, 7})}},
      {"a huge box",
       {{1}},
       {filled({1, 1, 4, 4}, 1), box(-0x1p29, 0, 0x1p29, 4)},
       {bins({5 * 0x1p-30})}},
      {"NaN", {{1}}, {kSlope, box(0, 0, kNaN, 2)}, {bins({0})}},
      {"infinity", {{1}}, {kSlope, box(0, -kInf, 2, kInf)}, {bins({0})}},
      {"a far box beside 16-bit data",
       {{1}, 0x1p-10, 1},
       {iota({1, 1, 1, 4}, DType::bf16), box(0, 0, 2056, 0)},
       {bins({1 + 0x1p-8})},
       {},
       rounded_once(1)}};
}

void gradient(const Handle& handle, Generator& random) {
  for (const Scene& scene :
       {Scene{{{2, 3}, 0.5, 2}, {2, 2, 3, 4}, 3}, Scene{{{2}, 1, -1, true}, {1, 1, 5, 6}, 3}}) {
    HostTensor src = sample(scene.src, random);
    const HostTensor boxes = scene.boxes()(DType::f64, random);
    const auto of_src = [&](const HostTensor& grad) {
      return run(handle, backward_of(scene.param), {grad, boxes}, {LayoutHint{{}, scene.src}})
          .grad_src;
    };
    check_gradient_by(
        src,
        [&] {
          return run(handle, scene.param, {src, boxes}).dst;
        },
        of_src, random);
  }
}

const HostTensor kSecondIsStray = f32({2, 5}, {0, 0, 0, 2, 2, 1, 0, 0, 2, 2});

const bool kRegistered = register_spec<RoiAlign>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = cases(forward),
    .generate = [](Generator& random) { return forward(random_scene(random)); },
    .answers = answers(),
    .layout_errors =
        {{{}, {kSlope, kSecondIsStray}, "output_size is empty"},
         {{{2}}, {kSlope, zeros({2, 4})}, "boxes f32[2,4] must be [K, 5]"},
         {{{2}}, {kSlope, zeros({2, 5}, DType::f16)}, "boxes f16[2,5] must be f32[2,5]"},
         {{{2}, 1, 1025}, {kSlope, kSecondIsStray}, "sampling_ratio = 1025 is above 1024"}},
    .index_errors =
        {{{{2}},
          {kSlope, kSecondIsStray},
          "the batch index of boxes[1] = 1 is out of range for axis 0 of src f32[1,1,4,4]"},
         {{{2}},
          {zeros({0, 2, 4, 4}), box(0, 0, 1, 1)},
          "the batch index of boxes[0] = 0 is out of range for axis 0 of src f32[0,2,4,4]"}},
    .images = true,
});

void refuses_a_stray_box(const Handle& handle, Generator& /*random*/) {
  std::string message;
  try {
    run(handle, RoiAlignBackward{}, {zeros({2, 1, 2, 2}), kSecondIsStray},
        {LayoutHint{{}, kSlope.shape()}});
  } catch (const IndexError& error) {
    message = error.what();
  }
  expect_that(message ==
                  "RoiAlignBackward: the batch index of boxes[1] = 1 is out of range for axis 0 of "
                  "grad_src f32[1,1,4,4]",
              "a stray box is reported, but the message is: " + message);
}

const bool kBackwardRegistered = register_spec<RoiAlignBackward>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = cases(backward),
    .generate = [](Generator& random) { return backward(random_scene(random)); },
    .answers = {{"boxes that overlap",
                 {.sampling_ratio = 1},
                 {f32({3, 1, 1, 1}, {4, 8, kNaN}),
                  f32({3, 5}, {0, 0, 0, 1, 1, 0, 0, -1, 2, 1, 0, kNaN, 0, 1, 1})},
                 {f32({1, 1, 2, 3}, {1, 9, 0, 1, 1, 0})},
                 {LayoutHint{{}, Shape{1, 1, 2, 3}}}}},
    .layout_errors = {{{},
                       {zeros({2, 1, 2}), kSecondIsStray},
                       "grad_dst f32[2,1,2] must have rank 4"}},
    .laws = {{"a stray box", refuses_a_stray_box}},
    .gradients = {{"src", gradient}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::roi_align
