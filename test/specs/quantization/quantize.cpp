#include <cmath>

#include "common/math/arithmetic.h"
#include "drivers/floats.h"

namespace tenon::test::quantization {
namespace {

/// A shape, and which of its elements share a scale. No axis means all of them.
struct Sharing {
  Shape shape;
  std::optional<int> axis{};
  int64_t block_size = 0;
  DTypes dtypes{};

  Shape scales() const {
    if (!axis) return {};
    const int own = *axis < 0 ? *axis + shape.size() : *axis;
    if (block_size == 0) return {shape[own]};
    return shape.with(own, detail::ceil_div(shape[own], block_size));
  }
  std::string name() const {
    return to_string(shape) + " by " + to_string(scales()) + " on axis " +
           std::to_string(axis.value_or(0));
  }
};

/// A patch has up to 1024 columns, and on x86 16 steps.
std::vector<Sharing> sharings() {
  const DTypes one = {DType::f32};
  return {{{}},
          {{3, 0}},
          {{0, 3}, 1},
          {{3, 0}, 1},
          {{4, 0}, 0, 2},
          {{37}},
          {{2, 3, 4, 5}, 1},
          {{5, 7}, -1},
          {{3, 10}, 1, 4},
          {{3, 64}, 1, 32},
          {{2, 5, 3}, 1, 2},
          {{2, 5}, 1, INT64_MAX},
          {{1024}, {}, 0, one},
          {{1025}, {}, 0, {DType::bf16}},
          {{40001}, {}, 0, one},
          {{2, 2, 1100}, 1, 0, {DType::f64}},
          {{18, 23, 49}, 1, 0, one},
          {{18, 1030}, 1, 0, {DType::f16}},
          {{5500, 3}, 1, 0, one},
          {{3, 1100}, 1, 48, one},
          {{2, 2500}, 1, 1200, one},
          {{25, 1030}, 0, 20, one}};
}

Sharing any_sharing(Generator& random) {
  Sharing made{random_shape(random, 1, 4)};
  if (random.chance(0.8)) made.axis = random_axis(random, made.shape);
  if (made.axis && random.chance(0.4)) made.block_size = random.between(1, 9);
  return made;
}

/// With these, a quotient of quarters is a tie or far from one, in any precision.
Input plain_scales(const Shape& shape) { return data(shape, quarters(0.25, 1.5)); }
Input zero_points(const Shape& shape, DType dtype) {
  return in_dtype(dtype, data(shape, uniform_int(dtype == DType::u8 ? 0 : -9, 9)));
}

template <class Op>
Case<Op> case_of(const Sharing& sharing, int64_t variant);

template <>
Case<Quantize> case_of(const Sharing& sharing, int64_t variant) {
  const Input scale = data(sharing.scales(), uniform(0.02, 0.1));
  Case<Quantize> made{
      sharing.name(),
      {sharing.axis.value_or(0), sharing.block_size},
      {data(sharing.shape, uniform(-6, 6)), variant % 2 == 0 ? scale : widened(scale)},
      sharing.dtypes};
  if (variant % 3 != 0)
    made.inputs.zero_point =
        zero_points(sharing.scales(), variant % 3 == 1 ? DType::i8 : DType::u8);
  return made;
}

template <>
Case<Dequantize> case_of(const Sharing& sharing, int64_t variant) {
  const DType bytes = variant % 2 == 0 ? DType::i8 : DType::u8;
  Case<Dequantize> made{
      sharing.name(),
      {sharing.axis.value_or(0), sharing.block_size},
      {in_dtype(bytes, data(sharing.shape)), data(sharing.scales(), uniform(-1, 1))},
      sharing.dtypes};
  if (variant % 3 != 0)
    made.inputs.zero_point = zero_points(sharing.scales(), variant % 3 == 1 ? bytes : DType::i64);
  return made;
}

template <>
Case<FakeQuantize> case_of(const Sharing& sharing, int64_t variant) {
  Case<FakeQuantize> made{
      sharing.name(),
      {sharing.axis.value_or(0), sharing.block_size, -8, 7, variant % 4 >= 2},
      {data(sharing.shape, uniform(-3, 3)), widened(data(sharing.scales(), uniform(0.1, 0.5)))},
      sharing.dtypes};
  if (variant % 3 == 1) made.inputs.zero_point = zero_points(sharing.scales(), DType::i32);
  if (variant % 3 == 2) made.inputs.zero_point = data(sharing.scales(), quarters(-9, 9));
  if (variant % 2 == 0) made.hints.in_range = LayoutHint{};
  return made;
}

/// Scales are powers of two and the rest are quarters, so the sums are exact in any order.
template <>
Case<FakeQuantizeBackward> case_of(const Sharing& sharing, int64_t variant) {
  const Rng powers{[](HostTensor& x, Generator& random) {
    for (int64_t i = 0; i < x.numel(); ++i) x.set(i, one_of<double>(random, {0.25, 0.5, 1}));
  }};
  Case<FakeQuantizeBackward> made{
      sharing.name(),
      {sharing.axis.value_or(0), sharing.block_size, -4, 3, variant % 2 == 1},
      {data(sharing.shape, quarters(-1, 1)), data(sharing.shape, quarters(-3, 3)),
       data(sharing.scales(), powers)},
      sharing.dtypes};
  if (variant % 7 != 6) made.hints.grad_scale = LayoutHint{};
  if (variant % 5 != 3) {
    made.inputs.zero_point = widened(data(sharing.scales(), quarters(-5, 5)));
    made.hints.grad_zero_point = LayoutHint{};
  }
  return made;
}

template <class Op>
std::vector<Case<Op>> cases_and(std::vector<Case<Op>> all) {
  int64_t variant = 0;
  for (const Sharing& sharing : sharings()) all.push_back(case_of<Op>(sharing, variant++));
  return all;
}

template <class Op>
Case<Op> generate(Generator& random) {
  const Sharing sharing = any_sharing(random);
  return case_of<Op>(sharing, random.between(0, 419));
}

HostTensor i8(const Shape& shape, const std::vector<double>& values) {
  return {shape, DType::i8, values};
}
HostTensor u8(const Shape& shape, const std::vector<double>& values) {
  return {shape, DType::u8, values};
}

const HintsOf<Quantize> kAsI8 = {LayoutHint{DType::i8}};

void refuses_dtypes_of_dst(const Handle& handle, Generator& /*random*/) {
  expect_refusal("Quantize: dst i32[2] must be i8 or u8", [&] {
    run(handle, Quantize{}, {zeros({2}), zeros({})}, {LayoutHint{DType::i32}});
  });
  expect_refusal("Dequantize: dst i32[2] must be a float", [&] {
    run(handle, Dequantize{}, {zeros({2}, DType::u8), zeros({})}, {LayoutHint{DType::i32}});
  });
  expect_refusal("FakeQuantizeBackward: grad_zero_point needs a float zero_point", [&] {
    run(handle, FakeQuantizeBackward{}, {zeros({2}), zeros({2}), zeros({})},
        {{}, {}, LayoutHint{}});
  });
}

const bool kQuantizeRegistered = register_spec<Quantize>({
    .dtypes = kFloats,
    .cases =
        cases_and<Quantize>({{"specials",
                              {0},
                              {specials({kSpecials, 2 * kSpecials}), specials({kSpecials}),
                               zero_points({kSpecials}, DType::i8)}},
                             {"ties", {}, {data({99}, quarters(-40, 40)), plain_scales({1})}}}),
    .generate = generate<Quantize>,
    .answers = {{"rounding comes before the zero point",
                 {},
                 {f32({5}, {1, 3, 5, -1, -5}), f32({}, {2}), u8({}, {3})},
                 {u8({5}, {3, 5, 5, 3, 1})}},
                {"saturation and NaN",
                 {},
                 {f32({6}, {1e30, -1e30, kInf, -kInf, kNaN, 124}), f32({}, {1}), i8({}, {4})},
                 {i8({6}, {127, -128, 127, -128, 4, 127})}},
                // In f32, 0.75 * (1 / 0.1) is the tie 7.5, and 1.55 * (1 / 0.1) the tie 15.5.
                {"a true division",
                 {},
                 {f32({2}, {0.75, 1.55}), f32({}, {0.1})},
                 {i8({2}, {8, 15})},
                 kAsI8},
                {"an axis",
                 {0},
                 {f32({2, 2}, {4, 8, 4, -8}), f32({2}, {2, 4})},
                 {i8({2, 2}, {2, 4, 1, -2})},
                 kAsI8},
                {"a short block",
                 {1, 2},
                 {filled({2, 3}, 12), f32({2, 2}, {1, 2, 3, 4}), u8({2, 2}, {0, 10, 20, 30})},
                 {u8({2, 3}, {12, 12, 16, 24, 24, 33})}},
                {"blocks of rows",
                 {0, 2},
                 {filled({3, 2}, 12), f32({2, 2}, {1, 2, 3, 4})},
                 {u8({3, 2}, {12, 6, 12, 6, 4, 3})}}},
    .layout_errors = {{{}, {zeros({2}, DType::i8), zeros({})}, "src i8[2] must be a float"},
                      {{}, {zeros({2}), zeros({}, DType::i32)}, "scale i32[] must be a float"},
                      {{}, {zeros({2}), zeros({2})}, "axis 1 is out of range for src f32[2]"},
                      {{1, -1}, {zeros({2}), zeros({})}, "block_size = -1 is negative"},
                      {{},
                       {zeros({2}), zeros({}), zeros({})},
                       "zero_point f32[] must be an integer"},
                      {{},
                       {zeros({2}), zeros({}), zeros({2}, DType::u8)},
                       "zero_point u8[2] must have the shape of scale f32[]"},
                      {{},
                       {zeros({2, 3}), zeros({2})},
                       "scale f32[2] must have the shape [3], for axis 1 of src f32[2,3]"},
                      {{1, 2},
                       {zeros({2, 3}), zeros({2, 1})},
                       "scale f32[2,1] must have the shape [2,2], for blocks of 2 along axis 1 of "
                       "src f32[2,3]"}},
    .laws = {{"dtypes that are refused", refuses_dtypes_of_dst}},
    .images = true,
});

const bool kDequantizeRegistered = register_spec<Dequantize>({
    .dtypes = kFloats,
    .cases = cases_and<Dequantize>({}),
    .generate = generate<Dequantize>,
    .answers = {{"u8",
                 {},
                 {u8({4}, {0, 3, 128, 255}), f32({}, {2}), u8({}, {128})},
                 {f32({4}, {-256, -250, 0, 254})}},
                {"i8, on an axis, to bf16",
                 {},
                 {i8({2, 2}, {-128, 127, 1, -1}), f32({2}, {0.5, 2})},
                 {HostTensor({2, 2}, DType::bf16, {-64, 254, 0.5, -2})},
                 {LayoutHint{DType::bf16}}}},
    .layout_errors = {{{}, {zeros({2}), zeros({})}, "src f32[2] must be i8 or u8"}},
    .images = true,
});

void is_there_and_back(const Handle& handle, Generator& random) {
  const Case<Quantize> given = case_of<Quantize>(any_sharing(random), 1);
  const DType dtype = one_of<DType>(random, {DType::f32, DType::f64});
  const auto [axis, block_size] = given.param;
  const HostTensor src = given.inputs.src(dtype, random);
  const HostTensor scale = given.inputs.scale(dtype, random);
  const HostTensor zero = zero_points(scale.shape(), DType::i8)(dtype, random);
  const HostTensor levels = run(handle, given.param, {src, scale, zero}).dst;
  expect_same("FakeQuantize", run(handle, FakeQuantize{axis, block_size}, {src, scale, zero}).dst,
              run(handle, Dequantize{axis, block_size}, {levels, scale, zero}).dst);
}

const HostTensor kAroundTheRange = f32({7}, {-4.5, -2.25, -0.25, 0.125, 0.75, 2.125, 2.5});

const bool kFakeQuantizeRegistered = register_spec<FakeQuantize>({
    .dtypes = kFloats,
    .cases = cases_and<FakeQuantize>({{"specials",
                                       {},
                                       {specials({3 * kSpecials}), filled({}, 0.5)},
                                       {},
                                       kEqual,
                                       {{}, LayoutHint{}}}}),
    .generate = generate<FakeQuantize>,
    .answers = {{"a narrow range, and a zero point that rounds",
                 {.lowest = -3, .highest = 5},
                 {kAroundTheRange, f32({}, {0.5}), f32({}, {0.6})},
                 {f32({7}, {-2, -2, 0, 0, 1, 2, 2}),
                  HostTensor({7}, DType::boolean, {0, 1, 1, 1, 1, 1, 0})},
                 {{}, LayoutHint{}}},
                {"by the reciprocal",
                 {.by_reciprocal = true},
                 {f32({1}, {1.55}), f32({}, {0.1})},
                 {f32({1}, {1.6})}},
                {"NaN is not hidden",
                 {},
                 {f32({2}, {kNaN, kInf}), f32({}, {1})},
                 {f32({2}, {kNaN, 127})},
                 {},
                 kEqual}},
    .layout_errors = {{{.lowest = 1, .highest = 0},
                       {zeros({2}), zeros({})},
                       "lowest = 1 and highest = 0 must be in order, and within 2^23 of 0"},
                      {{},
                       {zeros({2}), zeros({}), zeros({}, DType::boolean)},
                       "zero_point boolean[] must be a number"}},
    .laws = {{"it is Quantize and then Dequantize", is_there_and_back}},
    .images = true,
});

/// The estimator is the true gradient of a function in which each rounding adds a fixed amount: the
/// one that it adds at the point in question.
void straight_through_gradients(const Handle& handle, Generator& random) {
  const FakeQuantizeBackward op{.lowest = -2, .highest = 3};
  const HostTensor src = uniform(-2, 2).make({4, 3}, DType::f64, random);
  const HostTensor scale = uniform(0.3, 0.6).make({3}, DType::f64, random);
  const HostTensor zero = uniform_int(-1, 1).make({3}, DType::f64, random);
  std::array<HostTensor, 3> moved = {src, scale, zero};
  const auto forward = [&] {
    HostTensor dst = src;
    for (int64_t i = 0; i < dst.numel(); ++i) {
      const double t = src.get(i) / scale.get(i % 3);
      const double level = std::rint(t) + zero.get(i % 3);
      const double s = moved[1].get(i % 3);
      dst.set(i, level >= -2 && level <= 3
                     ? moved[0].get(i) + (std::rint(t) - t) * s
                     : (std::clamp(level, -2.0, 3.0) - moved[2].get(i % 3)) * s);
    }
    return dst;
  };
  expect_same("the function", forward(),
              run(handle, FakeQuantize{1, 0, op.lowest, op.highest}, {src, scale, zero}).dst,
              rounded_once(4));
  for (size_t i = 0; i < moved.size(); ++i) {
    const auto backward = [&](const HostTensor& grad) {
      const auto out = run(handle, op, {grad, src, scale, zero}, {{}, LayoutHint{}, LayoutHint{}});
      return i == 0 ? out.grad_src : (i == 1 ? out.grad_scale : out.grad_zero_point).value_or(src);
    };
    check_gradient_by(moved[i], forward, backward, random);
  }
}

// The answer is that of PyTorch's learnable fake quantization.
const bool kFakeQuantizeBackwardRegistered = register_spec<FakeQuantizeBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(1),
    .cases = cases_and<FakeQuantizeBackward>({}),
    .generate = generate<FakeQuantizeBackward>,
    .answers = {{"both sides of the range",
                 {.lowest = -4, .highest = 4},
                 {f32({7}, {1, 2, 3, 4, 5, 6, 7}), kAroundTheRange, f32({}, {0.5}), f32({}, {0})},
                 {f32({7}, {0, 2, 3, 4, 5, 6, 0}), f32({}, {26.5}), f32({}, {-4})},
                 {{}, LayoutHint{}, LayoutHint{}}},
                {"NaN",
                 {},
                 {f32({2}, {1, 2}), f32({2}, {kNaN, 3}), f32({}, {1})},
                 {f32({2}, {0, 2}), f32({}, {kNaN})},
                 {{}, LayoutHint{}}}},
    .layout_errors = {{{}, {zeros({3}), zeros({2}), zeros({})}, "grad_dst f32[3] must be f32[2]"}},
    .gradients = {{"src, scale and zero point", straight_through_gradients}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::quantization
