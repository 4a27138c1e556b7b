#include "drivers/floats.h"

// These have no inputs. Hints give the dtype, so each case runs once.

namespace tenon::test::fill {
namespace {

Case<Fill> constant(Scalar value, const Shape& shape, DType dtype) {
  return {to_string(value) + " in " + to_string(TensorLayout(shape, dtype)),
          {value},
          {},
          {},
          {},
          {LayoutHint{dtype, shape}}};
}

std::vector<Case<Fill>> fills() {
  std::vector<Case<Fill>> all = {constant(1, {3, 0}, DType::f32),
                                 constant(0.1, {70001}, DType::f32)};
  for (const DType dtype : kAllDTypes) {
    all.push_back(constant(-2.7, {3, 347}, dtype));
    all.push_back(constant(0x0123456789abcdef, {5, 8}, dtype));
    all.push_back(constant(-0.0, {}, dtype));
  }
  return all;
}

Case<Fill> generate_fill(Generator& random) {
  const Scalar value =
      random.chance(0.5) ? Scalar(random.between(-300, 300)) : Scalar(1e5 * (random.unit() - 0.5));
  const Shape shape = random_shape(random, 0, 4);
  return constant(value, shape, kAllDTypes[random.bits() % 10]);
}

Answer<Fill> gives(const std::string& name, Scalar value, const HostTensor& dst) {
  return {name, {value}, {}, {dst}, {LayoutHint{dst.dtype(), dst.shape()}}};
}

const bool kFillRegistered = register_spec<Fill>({
    .dtypes = {DType::f32},
    .cases = fills(),
    .generate = generate_fill,
    .answers = {{"an integer keeps 64 bits", {INT64_MAX - 1}, {}, {i64({}, {INT64_MAX - 1})}},
                {"a float is f32", {0.1}, {}, {f32({}, {0.1})}},
                gives("negative zero", -0.0, filled({19}, -0.0)),
                gives("infinity", -kInf, filled({2, 3}, -kInf, DType::bf16)),
                gives("saturation", 1e9, filled({3}, 127, DType::i8)),
                gives("wrapping", 257, filled({3}, 1, DType::u8)),
                gives("NaN as an integer", kNaN, zeros({3}, DType::i32)),
                gives("truth", 256, filled({3}, 1, DType::boolean)),
                gives("one rounding", 2049 + 0x1p-30, filled({3}, 2050, DType::f16))},
    .layout_errors = {},
    .refuses = false,
});

Case<Arange> range(const Arange& param, DType dtype) {
  return {to_string(param) + " as " + to_string(dtype), param, {}, {}, {}, {LayoutHint{dtype}}};
}

std::vector<Case<Arange>> ranges() {
  std::vector<Case<Arange>> all = {range({3, 3}, DType::i64), range({0, 70001}, DType::i32),
                                   range({INT64_MIN, INT64_MAX, INT64_MAX / 20}, DType::i64)};
  for (const DType dtype : kAllDTypes) {
    if (dtype != DType::boolean) all.push_back(range({3000, -100, -3}, dtype));
    if (is_float(dtype)) all.push_back(range({-1.5, 60, 0.1}, dtype));
  }
  return all;
}

Case<Arange> generate_range(Generator& random) {
  const DType dtype = kAllDTypes[random.between(1, 9)];
  const int64_t start = random.between(-200, 200);
  const int64_t stop = random.between(-200, 200);
  const int64_t step = random.between(1, 7) * (stop < start ? -1 : 1);
  if (!is_float(dtype)) return range({start, stop, step}, dtype);
  return range({start, stop, static_cast<double>(step) / 3}, dtype);
}

void refuses_dtypes(const Handle& handle, Generator& /*random*/) {
  expect_refusal("Arange: dst cannot be boolean", [&] {
    run(handle, Arange{0, 2}, {}, {LayoutHint{DType::boolean}});
  });
  expect_refusal("Arange: dst of i32 needs start, stop and step to be integers", [&] {
    run(handle, Arange{0, 2.5}, {}, {LayoutHint{DType::i32}});
  });
}

const bool kArangeRegistered = register_spec<Arange>({
    .dtypes = {DType::f32},
    .cases = ranges(),
    .generate = generate_range,
    .answers = {{"integers", {2, 9, 3}, {}, {i64({3}, {2, 5, 8})}},
                {"downwards", {5, -1, -2}, {}, {i64({3}, {5, 3, 1})}},
                {"the wrong way", {5, 0}, {}, {i64({0}, {})}},
                {"floats", {0, 1, 0.25}, {}, {f32({4}, {0, 0.25, 0.5, 0.75})}},
                {"all 64 bits",
                 {INT64_MAX - 2, INT64_MAX},
                 {},
                 {i64({2}, {INT64_MAX - 2, INT64_MAX - 1})}},
                {"wrapping",
                 {254, 258},
                 {},
                 {HostTensor({4}, DType::u8, {254, 255, 0, 1})},
                 {LayoutHint{DType::u8}}},
                {"16-bit steps do not stall",
                 {0, 3000},
                 {},
                 {iota({3000}, DType::f16)},
                 {LayoutHint{DType::f16}}}},
    .layout_errors = {{{0, 5, 0}, {}, "step = 0 must be finite and not 0"},
                      {{0, kInf}, {}, "start = 0 and stop = inf must be finite"},
                      {{-1, INT64_MAX},
                       {},
                       "the length from -1 to 9223372036854775807 by 1 overflows 64 bits"}},
    .laws = {{"dtypes that are refused", refuses_dtypes}},
});

}  // namespace
}  // namespace tenon::test::fill
