#include "drivers/spec.h"

namespace tenon::test::count_nonzero {
namespace {

std::vector<Case<CountNonZero>> cases() {
  std::vector<Case<CountNonZero>> all;
  const auto add = [&](const Shape& shape, const Axes& axes, const std::vector<DType>& dtypes = {},
                       double density = 0.6) {
    all.push_back({to_string(shape) + " over " + to_string(axes),
                   {axes},
                   {data(shape, sparse(density))},
                   dtypes});
  };
  add({}, Axes::all());
  add({3, 0}, {1});
  add({0, 3}, {1});
  add({7, 70}, {});
  add({5, 333}, Axes::all());
  add({3, 4, 5, 33}, {0, 2});
  add({3, 4, 5, 33}, {1, 3});
  add({2, 3, 2, 3, 2, 3, 2, 3}, {0, 2, 4, 6});
  // Rows on both sides of short, and columns on both sides of narrow, vector-wide and a tile.
  for (const int64_t length : {1, 3, 57, 58, 64, 300}) add({300, length}, {1}, kEachSize);
  for (const int64_t width : {2, 32, 64, 129}) add({300, width}, {0}, kEachSize);
  add({5, 4097}, {0}, kEachSize);
  add({3000, 2, 3}, {1}, {DType::f32});
  add({200, 2, 2, 3}, {0, 2}, {DType::f32});
  add({4200, 2}, {1}, {DType::f32});
  // Narrow counters overflow when nothing, or everything, is counted.
  add({600, 130}, {0}, {DType::u8}, 0);
  add({601, 130}, {0}, {DType::u8}, 1);
  // Few outputs with many terms each are parted among threads.
  add({300001}, Axes::all(), {DType::f64});
  add({3, 2, 100003}, {0, 2}, {DType::f64});
  add({3, 25001, 4}, {0, 1}, {DType::f64});
  for (int axis = 0; axis < 3; ++axis)
    add(Shape{1, 1, 1}.with(axis, kPastGridLimit), {1}, {DType::f32});
  return all;
}

Case<CountNonZero> generate(Generator& random) {
  const Shape shape = random_shape(random, 0, 6);
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (random.chance(0.5)) axes.push_back(random.chance(0.5) ? axis : axis - shape.size());
  }
  return {"", {Axes(axes), random.chance(0.5)}, {data(shape, sparse(random.unit()))}};
}

std::vector<Answer<CountNonZero>> answers() {
  const HostTensor x = f32({2, 3}, {0, 0.5, -0.5, 3, 0, 0});
  return {
      {"all", {}, {x}, {i64({}, {3})}},
      {"axis 0", {.axes = {0}}, {x}, {i64({3}, {1, 1, 1})}},
      {"no axes", {.axes = {}}, {x}, {i64({2, 3}, {0, 1, 1, 1, 0, 0})}},
      {"keepdims", {.axes = {-1}, .keepdims = true}, {x}, {i64({2, 1}, {2, 1})}},
      {"specials", {}, {f32({5}, {-0.0, kNaN, 1e-42, -kInf, 0})}, {i64({}, {3})}},
      {"of nothing", {.axes = {1}}, {zeros({2, 0})}, {i64({2}, {0, 0})}},
  };
}

void agrees_with_nonzero(const Handle& handle, Generator& random) {
  const HostTensor x = sparse(0.5).make(random_shape(random, 0, 5), DType::f16, random);
  expect_same("dst", run(handle, CountNonZero{}, {x}).dst, run(handle, NonZero{}, {x}).count);
}

const bool kRegistered = register_spec<CountNonZero>({
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = {{{.axes = {2}}, {zeros({2, 3})}, "axis 2 is out of range for src f32[2,3]"},
                      {{.axes = {INT64_MIN}},
                       {zeros({})},
                       "axis -9223372036854775808 is out of range for src f32[]"},
                      {{.axes = {1, -1}},
                       {zeros({2, 3})},
                       "axes [1,-1] name axis 1 of src f32[2,3] twice"}},
    .laws = {{"the total is NonZero's count", agrees_with_nonzero}},
});

}  // namespace
}  // namespace tenon::test::count_nonzero
