#include "specs/terms.h"

namespace tenon::test::roi_pool {
namespace {

const HintsOf<RoiPool> kWithIndex{.index = LayoutHint{}};

/// Boxes of up to `side`, of which some are inverted and some hang over the edges.
Input boxes_on(const Shape& src, int64_t count, int64_t side) {
  return wide_if(count % 2 == 1, Input([=](DType dtype, Generator& random) {
                   HostTensor boxes({count, 5}, dtype);
                   const auto draw = [&](int64_t lowest, int64_t highest) {
                     return static_cast<double>(random.between(4 * lowest, 4 * highest)) / 4;
                   };
                   for (int64_t i = 0; i < count; ++i) {
                     boxes.set(5 * i, draw(0, src[0] - 1));
                     for (const int axis : {0, 1}) {
                       const double low = draw(-3, src[3 - axis]);
                       boxes.set(5 * i + 1 + axis, low);
                       boxes.set(5 * i + 3 + axis, low + draw(-1, side));
                     }
                   }
                   return boxes;
                 }));
}

Case<RoiPool> pool(const RoiPool& param, const Shape& src, int64_t boxes, int64_t side,
                   const DTypes& dtypes = {}) {
  return {to_string(param) + " of " + to_string(src) + " in " + std::to_string(boxes),
          param,
          {side % 3 == 0 ? tied(src) : terms(src), boxes_on(src, boxes, side)},
          dtypes,
          {},
          boxes % 4 == 3 ? HintsOf<RoiPool>{} : kWithIndex};
}

Shape random_image(Generator& random) {
  return {random.between(1, 3), one_of<int64_t>(random, {1, 2, 3, 5, 9, 17}), random.between(1, 9),
          random.between(1, 12)};
}

Case<RoiPool> generate(Generator& random) {
  const RoiPool param{{random.between(1, 3), random.between(1, 4)},
                      one_of<double>(random, {1, 1, 0.5, 1.3})};
  const Shape src = random_image(random);
  const int64_t boxes = random.between(0, 5);
  return pool(param, src, boxes, random.between(1, 10));
}

Case<RoiPoolBackward> unpool(const Shape& src, int64_t boxes, const Dims& bins,
                             const DTypes& dtypes = {}) {
  const Shape dst{boxes, src[1], bins[0], bins[1]};
  // Each box points into a stretch of its own, which may hang over the plane.
  const Input index([=](DType /*dtype*/, Generator& random) {
    HostTensor values(dst, DType::i32);
    int64_t first = 0;
    for (int64_t i = 0; i < values.numel(); ++i) {
      if (i % (values.numel() / boxes) == 0) first = random.between(-3, src[2] * src[3]);
      values.set(i, static_cast<double>(first + random.between(0, 3 * src[3])));
    }
    return values;
  });
  return {to_string(dst) + " to " + to_string(src),
          {},
          {terms(dst), boxes_on(src, boxes, 1), index},
          dtypes,
          {},
          {{.shape = src}}};
}

Case<RoiPoolBackward> generate_backward(Generator& random) {
  const Shape src = random_image(random);
  const int64_t boxes = random.between(0, 5);
  return unpool(src, boxes, {random.between(1, 3), random.between(1, 4)});
}

void backward_is_gradient(const Handle& handle, Generator& random) {
  HostTensor src = sample({2, 2, 4, 5}, random);
  const HostTensor boxes = boxes_on(src.shape(), 3, 5)(DType::f64, random);
  const RoiPool param{{2, 3}};
  const HostTensor index = run(handle, param, {src, boxes}, kWithIndex).index.value_or(src);
  check_gradient_by(
      src,
      [&] {
        return run(handle, param, {src, boxes}).dst;
      },
      [&](const HostTensor& grad) {
        return run(handle, RoiPoolBackward{}, {grad, boxes, index}, {{.shape = src.shape()}})
            .grad_src;
      },
      random);
}

/// Its messages name the shape of grad_src, which a Refusal cannot give.
void backward_checks_batch_indices(const Handle& handle, Generator& /*random*/) {
  std::string message;
  try {
    run(handle, RoiPoolBackward{},
        {zeros({1, 1, 1, 1}), f32({1, 5}, {2, 0, 0, 0, 0}), zeros({1, 1, 1, 1}, DType::i32)},
        {{.shape = Shape{2, 1, 1, 1}}});
  } catch (const IndexError& error) {
    message = error.what();
  }
  expect_that(message ==
                  "RoiPoolBackward: the batch index of boxes[0] = 2 is out of range for axis 0 of "
                  "grad_src f32[2,1,1,1]",
              "it refuses, but says: " + message);
}

const HostTensor kImage = iota({1, 1, 4, 4});
const HostTensor kWholeImage = f32({1, 5}, {0, 0, 0, 3, 3});

/// In kImage, each value is its own index.
Answer<RoiPool> of_image(const std::string& name, const RoiPool& param,
                         const std::vector<double>& box, const std::vector<int32_t>& index) {
  const Shape shape{1, 1, 2, 2};
  HostTensor values = zeros(shape);
  for (int64_t i = 0; i < 4; ++i) values.set(i, std::max(index[i], 0));
  return {name, param, {kImage, f32({1, 5}, box)}, {values, i32(shape, index)}, kWithIndex};
}

const bool kRegistered = register_spec<RoiPool>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = {pool({{2}}, {1, 0, 3, 3}, 2, 2), pool({{2}}, {2, 2, 0, 3}, 2, 2),
              pool({{2}}, {0, 2, 3, 3}, 0, 2), pool({{7}}, {2, 35, 9, 11}, 4, 10),
              pool({{9, 8}}, {1, 3, 20, 20}, 2, 18),
              pool({{2}}, {1, 33, 40, 70}, 5, 4, {DType::f32, DType::f16}),
              pool({{3}, 0.5}, {3, 40, 14, 14}, 70, 25, {DType::bf16}),
              pool({{3}}, {1, 1, 1030, 1030}, 2, 40, {DType::f32})},
    .generate = generate,
    .answers = {of_image("quarters", {{2}}, {0, 0, 0, 3, 3}, {5, 7, 13, 15}),
                of_image("halves round away from zero", {{2}, 0.5}, {0.9, 1, 0, 5, 1},
                         {2, 3, 6, 7}),
                of_image("over the edge", {{2}}, {0, 2, -4, 5, 2}, {-1, -1, 11, -1}),
                of_image("inverted", {{2}}, {0, 2, 1, 0, 0}, {6, 6, 6, 6}),
                of_image("huge", {{2}}, {0, 0, 0, 3e38, kInf}, {15, -1, -1, -1}),
                of_image("a NaN corner", {{2}}, {0, 0, 0, kNaN, 3}, {-1, -1, -1, -1}),
                {"NaN, ties and -inf",
                 {},
                 {f32({1, 3, 1, 3}, {9, kNaN, kNaN, 1, 2, 2, -kInf, -kInf, -kInf}), kWholeImage},
                 {f32({1, 3, 1, 1}, {kNaN, 2, -kInf}), i32({1, 3, 1, 1}, {1, 1, 0})},
                 kWithIndex}},
    .layout_errors = {{{}, {zeros({1, 4, 4}), kWholeImage}, "src f32[1,4,4] must have rank 4"},
                      {{}, {kImage, zeros({1, 4})}, "boxes f32[1,4] must be [K, 5]"},
                      {{}, {kImage, zeros({1, 5}, DType::f16)}, "boxes f16[1,5] must be f32[1,5]"},
                      {{{0}},
                       {kImage, kWholeImage},
                       "output_size = [0] must lie from 1 up to 2^30"},
                      {{},
                       {zeros({0, 1, 65536, 32768}), kWholeImage},
                       "an index of i32 cannot count the pixels of src f32[0,1,65536,32768]"}},
    .index_errors =
        {{{},
          {kImage, f32({3, 5}, {0, 0, 0, 1, 1, 1, 0, 0, 1, 1, -1, 0, 0, 1, 1})},
          "the batch index of boxes[1] = 1 is out of range for axis 0 of src f32[1,1,4,4]"},
         {{},
          {kImage, f32({1, 5}, {kNaN, 0, 0, 1, 1})},
          "the batch index of boxes[0] = -9223372036854775808 is out of range for axis 0 of src "
          "f32[1,1,4,4]"}},
    .gradients = {{"RoiPoolBackward is the gradient", backward_is_gradient}},
    .images = true,
});

const HostTensor kGrad = f32({2, 1, 1, 3}, {1, 2, 4, 8, 16, 32});
const HostTensor kIndex = i32({2, 1, 1, 3}, {1, 1, -1, 1, 0, 2});

const bool kBackwardRegistered = register_spec<RoiPoolBackward>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = {unpool({2, 3, 4, 4}, 0, {2, 2}), unpool({1, 2, 0, 3}, 2, {1, 1}),
              unpool({2, 35, 9, 9}, 3, {2, 3}), unpool({1, 2, 5, 5}, 2, {9, 8}),
              unpool({2, 9, 33, 40}, 12, {3, 3}, {DType::f32, DType::f64}),
              unpool({1, 2, 190, 190}, 5, {2, 2}, {DType::f16}),
              unpool({2, 3, 8, 8}, 300, {2, 1}, {DType::bf16})},
    .generate = generate_backward,
    .answers = {{"shared pixels, and indices outside",
                 {},
                 {kGrad, f32({2, 5}, {1, 0, 0, 0, 0, 1, 0, 0, 0, 0}), kIndex},
                 {f32({2, 1, 1, 2}, {0, 0, 16, 11})},
                 {{.shape = Shape{2, 1, 1, 2}}}}},
    .layout_errors =
        {{{}, {zeros({2, 3}), zeros({2, 5}), kIndex}, "grad_dst f32[2,3] must have rank 4"},
         {{}, {kGrad, zeros({2, 5}), kGrad}, "index f32[2,1,1,3] must be i32[2,1,1,3]"}},
    .laws = {{"a bad batch index is an IndexError", backward_checks_batch_indices}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::roi_pool
