#include "drivers/floats.h"

namespace tenon::test::nms {
namespace {

/// Boxes of up to 12 a side in a square field. With whole corners, many overlap by just the
/// threshold.
Input scattered(int64_t count, int64_t field, bool whole) {
  return Input([=](DType dtype, Generator& random) {
    HostTensor boxes({count, 4}, dtype);
    const auto draw = [&](int64_t most) {
      return static_cast<double>(random.between(0, most)) + (whole ? 0 : random.unit());
    };
    for (int64_t i = 0; i < count; ++i) {
      for (const int64_t axis : {0, 1}) {
        const double low = draw(field);
        boxes.set(4 * i + axis, low);
        boxes.set(4 * i + 2 + axis, low + draw(13) - 1);
      }
    }
    return boxes;
  });
}

Case<Nms> suppress(const Nms& param, int64_t count, int64_t field, int64_t classes,
                   const DTypes& dtypes = {}) {
  Case<Nms> made{to_string(param) + " of " + std::to_string(count) + " in " +
                     std::to_string(classes) + " classes",
                 param,
                 {scattered(count, field, field % 2 == 0),
                  count % 3 == 0 ? tied({count}) : widened(data({count}))},
                 dtypes};
  if (classes > 0) made.inputs.classes = indices({count}, -1, classes - 2);
  return made;
}

Case<Nms> generate(Generator& random) {
  Nms param{.iou_threshold = one_of<double>(random, {0, 0.1, 0.25, 1.0 / 3, 0.5, 1}),
            .fill_value = random.between(-2, 2)};
  if (random.chance(0.4)) param.capacity = random.between(0, 40);
  const int64_t count = random.between(0, 70);
  const int64_t field = random.between(1, 30);
  return suppress(param, count, field, random.between(0, 3));
}

/// Each overlaps only its neighbours, so whether one stays depends on all before it.
Answer<Nms> chain(int64_t count) {
  Answer<Nms> made{"a chain",
                   {.iou_threshold = 0.25},
                   {zeros({count, 4}), zeros({count})},
                   {zeros({count / 2}, DType::i64), i64({}, {count / 2})}};
  for (int64_t i = 0; i < count; ++i) {
    const auto left = static_cast<double>(i);
    for (int64_t j = 0; const double corner : {left, 0.0, left + 2, 1.0})
      made.inputs.boxes.set(4 * i + j++, corner);
    if (i % 2 == 0) made.outputs.index.set(i / 2, left);
  }
  return made;
}

void keeps_what_it_kept(const Handle& handle, Generator& random) {
  const HostTensor boxes = scattered(60, 15, false)(DType::f32, random);
  const HostTensor scores = sample({60}, random);
  const HostTensor kept = run(handle, Nms{0.3}, {boxes, scores}).index;
  const auto pick = [&](const HostTensor& all) { return run(handle, Gather{}, {all, kept}).dst; };
  expect_same("index", run(handle, Nms{0.3}, {pick(boxes), pick(scores)}).index,
              iota(kept.shape(), DType::i64));
}

const std::vector<double> kLarge = {0, 0, 400, 400, 0, 0, 400, 360, 500, 500, 600, 600};
const HostTensor kBoxes = f32({3, 4}, kLarge);
const HostTensor kFalling = f32({3}, {3, 2, 1});
/// The first shares a half of its area with the second, and a tenth with the third.
const HostTensor kNested = f32({3, 4}, {0, 0, 10, 1, 0, 0, 5, 1, 9, 0, 10, 1});

OutputsOf<Nms, HostTensor> keeping(const std::vector<int64_t>& index) {
  return {i64({std::ssize(index)}, index), i64({}, {std::ssize(index)})};
}

const bool kRegistered = register_spec<Nms>({
    .dtypes = kFloats,
    .cases = {suppress({}, 0, 2, 0),
              suppress({0.5, 3}, 0, 2, 2),
              suppress({0.3}, 100, 21, 0),
              suppress({0.25}, 1024, 60, 0, {DType::f16}),
              suppress({0.3, 500}, 1025, 91, 1, {DType::f64}),
              suppress({0.2}, 2300, 151, 2, {DType::f32}),
              suppress({0.1}, 1400, 40, 30, {DType::bf16}),
              {"special corners",
               {0.1},
               {sprinkled(scattered(60, 9, false), {kNaN, kNaN, kInf, kInf, -kInf, -kInf, 3e38}),
                specials({60})}}},
    .generate = generate,
    .answers =
        {{"areas that overflow f16",
          {},
          {HostTensor({3, 4}, DType::f16, kLarge), kFalling.cast(DType::f16)},
          keeping({0, 2})},
         {"by falling score", {}, {kBoxes, f32({3}, {1, 2, 3})}, keeping({2, 1})},
         {"NaN is best, and ties keep their order",
          {},
          {kBoxes, f32({3}, {-0.0, 0, kNaN})},
          keeping({2, 0})},
         {"classes",
          {},
          {kBoxes, kFalling, i64({3}, {0, int64_t{1} << 32, 0})},
          keeping({0, 1, 2})},
         {"just at the threshold", {0.5}, {kNested, kFalling}, keeping({0, 1, 2})},
         {"a tenth in f32 is above 0.1", {0.1}, {kNested, kFalling}, keeping({0})},
         {"empty, inverted, NaN and infinite boxes",
          {0},
          {f32({6, 4},
               {1, 1, 1, 1, 4, 4, 0, 0, kNaN, 0, 4, 4, 0, 0, kInf, 4, 0, 0, 4, 4, 1, 1, 1, 1}),
           zeros({6})},
          keeping({0, 1, 2, 3, 4, 5})},
         {"overflowing", {0.5, 1}, {kBoxes, kFalling}, {i64({1}, {0}), i64({}, {2})}},
         {"padded", {0.5, 4, -7}, {kBoxes, kFalling}, {i64({4}, {0, 2, -7, -7}), i64({}, {2})}},
         chain(100)},
    .layout_errors = {{{}, {zeros({3, 5}), kFalling}, "boxes f32[3,5] must be [N, 4]"},
                      {{}, {kBoxes, zeros({2})}, "scores f32[2] must be f32[3]"},
                      {{}, {kBoxes, kFalling, kFalling}, "classes f32[3] must be i32[3] or i64[3]"},
                      {{-0.5},
                       {kBoxes, kFalling},
                       "iou_threshold = -0.5 must be finite and at least 0"}},
    .laws = {{"what was kept is kept again", keeps_what_it_kept}},
});

}  // namespace
}  // namespace tenon::test::nms
