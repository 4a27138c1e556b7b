#include <cmath>

#include "drivers/floats.h"

namespace tenon::test::cumprod {
namespace {

/// Floats whose products are exact and in range, however they are grouped: mostly 1 and -1, with a
/// few of 2 and 1/2. Integers are odd, so that their products never wrap to 0.
Input factors(const Shape& shape, bool has_zeros = false) {
  return Input([=](DType dtype, Generator& random) {
    HostTensor x = any_bits().make(shape, dtype, random);
    const double rare = 4 / std::sqrt(static_cast<double>(x.numel()) + 16);
    for (int64_t i = 0; i < x.numel(); ++i) {
      if (has_zeros && random.chance(rare / 16)) {
        x.set(i, 0);
      } else if (is_float(dtype)) {
        const double size = i > 0 && random.chance(rare) ? one_of<double>(random, {0.5, 2}) : 1;
        x.set(i, random.chance(0.3) ? -size : size);
      } else {
        x.set(i, static_cast<double>(2 * random.between(0, 60) + 1));
      }
    }
    return x;
  });
}

Case<Cumprod> scan(const Cumprod& param, const Shape& shape, const DTypes& dtypes = {},
                   std::optional<DType> wider = {}) {
  return {to_string(param) + " of " + to_string(shape) + (wider ? " to " + to_string(*wider) : ""),
          param,
          {factors(shape, /*has_zeros=*/count_of(shape) < 3000)},
          dtypes,
          {},
          {LayoutHint{wider}}};
}

std::vector<Case<Cumprod>> cases() {
  std::vector<Case<Cumprod>> all = {
      scan({}, {3, 0}),
      scan({0}, {3, 0}),
      scan({}, {3, 600}, kHalves, DType::f32),
      scan({}, {3, 600}, {DType::f16, DType::f32}, DType::f64),
      scan({0}, {9, 40}, {DType::boolean, DType::u8, DType::i16}, DType::i32),
      scan({}, {3, 600}, {DType::i8, DType::i32}, DType::i64),
      scan({}, {33 * 2048 + 5}, {DType::f64}),  // Two levels of carries.
      {"products that round",
       {},
       {data({20001}, uniform(0.999, 1.001))},
       {DType::f32},
       relative(1)},
      {"specials", {}, {specials({60, 2})}, {DType::f16}, Tolerance{}},
  };
  for (const Cumprod& param : {Cumprod{1}, Cumprod{1, true, true}}) {
    all.push_back(scan(param, {20, 24}));
    all.push_back(scan(param, {101, 23}, {DType::f32, DType::f16}));
    all.push_back(scan(param, {2, 2051}, kEachSize));
    all.push_back(scan(param, {2, 9, 45}));
    all.push_back(scan(param, {2, 700, 3}, {DType::bf16, DType::f32, DType::i64}));
    all.push_back(scan(param, {1, 1100, 8}, {DType::f32, DType::i32}));  // Columns in parts.
    all.push_back(scan(param, {1, 3, 2100}, {DType::f16, DType::i64}));
    all.push_back(scan(param, {1, 33001}, {DType::f32, DType::i32}));
  }
  return all;
}

Case<Cumprod> generate(Generator& random) {
  const Shape shape = random_shape(random, 1, 4);
  return scan({random_axis(random, shape), random.chance(0.5), random.chance(0.5)}, shape);
}

/// 0, 1, 2 and so on. Any long stretch of it but the first has a product far beyond f64.
HostTensor counting(int64_t length) { return iota({length}); }

/// Eight columns, each of the given values.
HostTensor columns_of(const std::vector<double>& values) {
  HostTensor columns({std::ssize(values), 8}, DType::f32);
  for (int64_t i = 0; i < columns.numel(); ++i) columns.set(i, values[i / 8]);
  return columns;
}

/// Columns that go to 2^900 or its inverse and back, and then out again to meet a zero.
Answer<Cumprod> far_and_back(double factor) {
  std::vector<double> factors(9, factor);
  factors.resize(18, 1 / factor);
  factors.resize(27, factor);
  factors.resize(40, 0);
  std::vector<double> products(27, factor > 1 ? kInf : 0);
  products[0] = products[16] = products[18] = factor;
  products[17] = 1;
  products.resize(40, 0);
  return {factor > 1 ? "columns far above f32 and back" : "columns far below f32 and back",
          {0},
          {columns_of(factors)},
          {columns_of(products)}};
}

std::vector<Answer<Cumprod>> answers() {
  const HostTensor x = f32({2, 3}, {1, 2, 3, 4, 5, 6});
  const float huge = 0x1p100F, tiny = 0x1p-100F;
  return {{"rows", {}, {x}, {f32({2, 3}, {1, 2, 6, 4, 20, 120})}},
          {"exclusive and reversed", {-1, true, true}, {x}, {f32({2, 3}, {6, 3, 1, 30, 6, 1})}},
          {"columns", {0}, {x}, {f32({2, 3}, {1, 2, 3, 4, 10, 18})}},
          {"large elements after a zero", {}, {counting(40000)}, {zeros({40000})}},
          {"out of range and back",
           {},
           {f32({9}, {huge, huge, tiny, tiny, tiny, tiny, huge, huge, 3})},
           {f32({9}, {huge, kInf, huge, 1, tiny, 0, tiny, 1, 3})}},
          far_and_back(huge),
          far_and_back(tiny),
          {"zero times infinity",
           {},
           {f32({3}, {0, kInf, 1})},
           {f32({3}, {0, std::nanf(""), std::nanf("")})}},
          {"booleans",
           {},
           {HostTensor::of<uint8_t>({3}, {2, 0, 255}, DType::boolean)},
           {i64({3}, {1, 0, 0})}},
          {"wrapping", {}, {i32({2}, {1 << 30, 2})}, {i32({2}, {1 << 30, INT32_MIN})}}};
}

const bool kRegistered = register_spec<Cumprod>({
    .tolerance = kEqual,
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = {{{2}, {zeros({2, 3})}, "axis 2 is out of range for src f32[2,3]"}},
});

Case<CumprodBackward> backward(const CumprodBackward& param, const Shape& shape,
                               const DTypes& dtypes = {}, bool has_wide_gradient = false) {
  const Input grad = data(shape, quarters(-2, 2));
  return {to_string(param) + " of " + to_string(shape),
          param,
          {has_wide_gradient ? widened(grad) : grad, factors(shape, count_of(shape) < 3000)},
          dtypes};
}

std::vector<Case<CumprodBackward>> backward_cases() {
  std::vector<Case<CumprodBackward>> all = {backward({}, {3, 0}), backward({0}, {3, 0}),
                                            backward({}, {33 * 2048 + 5}, {DType::f32})};
  for (const CumprodBackward& param : {CumprodBackward{1}, CumprodBackward{1, true, true}}) {
    all.push_back(backward(param, {60, 41}));
    all.push_back(backward(param, {49, 39}, {DType::f32, DType::f16}));
    all.push_back(backward(param, {2, 2051}, kHalves, /*has_wide_gradient=*/true));
    all.push_back(backward(param, {30, 9, 5}, {DType::f32}));
    all.push_back(backward(param, {1, 700, 3}, {DType::f64}));
    all.push_back(backward(param, {1, 1100, 8}, {DType::f32}));
    all.push_back(backward(param, {2, 21, 257}, {DType::f16, DType::f32}));
  }
  return all;
}

Case<CumprodBackward> generate_backward(Generator& random) {
  const Shape shape = random_shape(random, 1, 4);
  return backward({random_axis(random, shape), random.chance(0.5), random.chance(0.5)}, shape, {},
                  random.chance(0.3));
}

std::vector<Answer<CumprodBackward>> backward_answers() {
  HostTensor beyond = counting(1000), grad = filled({1000}, 1), wanted = zeros({1000});
  beyond.set(0, 2);
  beyond.set(1, 0);
  wanted.set(0, 1);
  wanted.set(1, kInf);
  const float huge = 0x1p100F, tiny = 0x1p-100F;
  return {{"one zero and two",
           {},
           {filled({2, 4}, 1), f32({2, 4}, {2, 0, 3, 4, 2, 0, 3, 0})},
           {f32({2, 4}, {1, 32, 0, 0, 1, 8, 0, 0})}},
          {"exclusive",
           {-1, true},
           {f32({3}, {1, 10, 100}), f32({3}, {2, 3, 4})},
           {f32({3}, {310, 200, 0})}},
          {"overflow beyond a zero", {}, {grad, beyond}, {wanted}},
          {"a product that underflows f32",
           {},
           {f32({4}, {0, 0, 0, 1}), f32({4}, {tiny, tiny, huge, huge})},
           {f32({4}, {huge, huge, tiny, tiny})}}};
}

void gradient(const Handle& handle, Generator& random) {
  for (const int axis : {0, 1}) {
    const bool exclusive = random.chance(0.5), reverse = random.chance(0.5);
    HostTensor x = uniform(0.5, 1.5).make({3, 11}, DType::f64, random);
    for (int i = 0; i < 3; ++i) x.set(random.between(0, x.numel() - 1), 0);
    check_gradient_by(
        x,
        [&] {
          return run(handle, Cumprod{axis, exclusive, reverse}, {x}).dst;
        },
        [&](const HostTensor& grad) {
          return run(handle, CumprodBackward{axis, exclusive, reverse}, {grad, x}).grad_src;
        },
        random);
  }
}

const bool kBackwardRegistered = register_spec<CumprodBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(1),
    .cases = backward_cases(),
    .generate = generate_backward,
    .answers = backward_answers(),
    .layout_errors = {{{}, {zeros({2}), i32({2}, {1, 2})}, "src i32[2] must be a float"},
                      {{}, {zeros({3}), zeros({2})}, "grad_dst f32[3] must be f32[2]"}},
    .gradients = {{"src, with zeros", gradient}},
});

}  // namespace
}  // namespace tenon::test::cumprod
