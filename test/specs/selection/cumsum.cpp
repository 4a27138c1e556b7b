#include "drivers/spec.h"

namespace tenon::test::cumsum {
namespace {

Case<Cumsum> scan(const Cumsum& param, const Shape& shape, const std::vector<DType>& dtypes = {},
                  std::optional<DType> wider = {}) {
  return {to_string(param) + " of " + to_string(shape) + (wider ? " to " + to_string(*wider) : ""),
          param,
          {exact_terms(shape)},
          dtypes,
          {},
          {LayoutHint{wider}}};
}

std::vector<Case<Cumsum>> cases() {
  const std::vector<DType> sums = {DType::f32, DType::i64};
  std::vector<Case<Cumsum>> all = {
      scan({}, {3, 0}),
      scan({0}, {3, 0}),
      scan({}, {3, 600}, {DType::f16, DType::bf16}, DType::f32),
      scan({}, {3, 600}, {DType::f16, DType::f32}, DType::f64),
      scan({0}, {9, 40}, {DType::boolean, DType::u8, DType::i8, DType::i16}, DType::i32),
      scan({}, {3, 600}, {DType::u8, DType::i8, DType::i32}, DType::i64),
      scan({}, {kPastGridLimit, 1}, {DType::u8}),
      scan({}, {104900, 10}, {DType::i64}),  // Streamed, in short lines, long ones and columns.
      scan({1, true, true}, {3, 349529}, {DType::f64}),
      scan({0}, {1021, 1030}, {DType::f64}),
      scan({}, {33 * 4096 + 5}, {DType::f64}),  // Two levels of carries.
      {"sums that round",
       {},
       {data({70001}, uniform(0, 1))},
       {DType::bf16, DType::f32},
       Tolerance{.terms = 2048}},
      {"specials", {}, {tied({60, 4}, 1)}, {DType::f16}, Tolerance{.terms = 4}},
  };
  for (const Cumsum& param : {Cumsum{1}, Cumsum{1, true, true}}) {
    all.push_back(scan(param, {70, 37}));
    all.push_back(scan(param, {2, 2051}));
    all.push_back(scan(param, {2, 9, 45}));
    all.push_back(scan(param, {1, 700, 3}, kEachSize));
    all.push_back(scan(param, {1, 2100, 9}, sums));  // Columns that are cut into parts.
    all.push_back(scan(param, {3, 300, 24}, {DType::bf16}));
    all.push_back(scan(param, {1, 3, 4100}, {DType::f16, DType::i64}));
    all.push_back(scan(param, {2, 33001}, sums));
  }
  return all;
}

Case<Cumsum> generate(Generator& random) {
  const Shape shape = random_shape(random, 1, 4);
  return scan({random_axis(random, shape), random.chance(0.5), random.chance(0.5)}, shape);
}

void reverse_is_gradient(const Handle& handle, Generator& random) {
  const bool exclusive = random.chance(0.5);
  check_gradient(
      uniform(-1, 1).make({3, 7}, DType::f64, random),
      [&](const HostTensor& x) {
        return run(handle, Cumsum{1, exclusive}, {x}).dst;
      },
      [&](const HostTensor& grad) {
        return run(handle, Cumsum{1, exclusive, true}, {grad}).dst;
      },
      random);
}

std::vector<Answer<Cumsum>> answers() {
  const HostTensor ones({3000}, DType::f16, std::vector<double>(3000, 1));
  HostTensor counted({3000}, DType::f16);
  for (int64_t i = 0; i < 3000; ++i) counted.set(i, static_cast<double>(i + 1));
  return {
      {"rows", {}, {iota({2, 3})}, {f32({2, 3}, {0, 1, 3, 3, 7, 12})}},
      {"reversed columns", {0, false, true}, {iota({2, 3})}, {f32({2, 3}, {3, 5, 7, 3, 4, 5})}},
      {"exclusive past infinity", {-1, true}, {f32({3}, {1, kInf, 2})}, {f32({3}, {0, 1, kInf})}},
      {"exclusive past infinity, in a vector",
       {-1, true},
       {f32({5}, {1, 2, kInf, 2, 2})},
       {f32({5}, {0, 1, 3, kInf, kInf})}},
      {"16-bit accumulation", {}, {ones}, {counted}},
      {"booleans",
       {},
       {HostTensor::of<uint8_t>({3}, {2, 0, 255}, DType::boolean)},
       {i64({3}, {1, 1, 2})}},
      {"wrapping", {}, {i32({2}, {INT32_MAX, 1})}, {i32({2}, {INT32_MAX, INT32_MIN})}},
      {"widened",
       {},
       {i32({2}, {INT32_MAX, 1})},
       {i64({2}, {INT32_MAX, int64_t{1} << 31})},
       {LayoutHint{DType::i64}}}};
}

const bool kRegistered = register_spec<Cumsum>({
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = {{{2}, {zeros({2, 3})}, "axis 2 is out of range for src f32[2,3]"}},
    .gradients = {{"the reverse is the gradient", reverse_is_gradient}},
});

}  // namespace
}  // namespace tenon::test::cumsum
