#include "drivers/spec.h"

namespace tenon::test::unique {
namespace {

Case<Unique> distinct(const Unique& param, const Shape& shape, int64_t values,
                      const std::vector<DType>& dtypes = {}) {
  return {to_string(param) + " of " + to_string(shape) + " from " + std::to_string(values),
          param,
          {tied(shape, values)},
          dtypes};
}

Case<Unique> generate(Generator& random) {
  Unique param;
  if (random.chance(0.5)) param.capacity = random.between(0, 30);
  return distinct(param, random_shape(random, 0, 4), random.between(1, 50));
}

void inverse_rebuilds(const Handle& handle, Generator& random) {
  const HostTensor src = uniform_int(-20, 20).make({random.between(0, 300)}, DType::i16, random);
  const auto [values, inverse, counts, count] = run(handle, Unique{}, {src});
  expect_same("src", run(handle, Gather{}, {values, inverse}).dst, src);
  expect_same("counts", run(handle, Bincount{values.numel()}, {inverse}).dst, counts);
}

const HostTensor kMixed = f32({2, 3}, {kNaN, -0.0, 2, 0, -kNaN, -1});

const bool kRegistered = register_spec<Unique>({
    .cases = {distinct({}, {}, 1),
              distinct({}, {2, 0}, 1),
              {"a narrow range", {}, {data({900}, uniform_int(-100, 100))}},
              {"a narrow range on several threads",
               {70},
               {data({kPastGridLimit}, uniform_int(-3, 900))},
               {DType::i64}},
              {"the top of the range", {}, {data({99}, uniform_int(INT64_MAX - 9, INT64_MAX))}},
              distinct({3}, {0}, 1),
              distinct({0}, {50}, 9),
              distinct({}, {7, 100}, 300),
              distinct({}, {17001}, 1, kEachSize),  // Runs that span chunks.
              distinct({5000}, {33001}, 9000, {DType::f32, DType::f64})},
    .generate = generate,
    .answers = {{"NaNs and zeros merge",
                 {},
                 {kMixed},
                 {f32({4}, {-1, -0.0, 2, kNaN}), i64({6}, {3, 1, 2, 1, 3, 0}),
                  i64({4}, {1, 2, 1, 2}), i64({}, {4})}},
                {"overflowing",
                 {1},
                 {kMixed},
                 {f32({1}, {-1}), i64({6}, {3, 1, 2, 1, 3, 0}), i64({1}, {1}), i64({}, {4})}},
                {"padded",
                 {3},
                 {i32({2}, {7, 7})},
                 {i32({3}, {7, 0, 0}), i64({2}, {0, 0}), i64({3}, {2, 0, 0}), i64({}, {1})}}},
    .layout_errors = {{{-1}, {kMixed}, "capacity = -1 is negative"}},
    .laws = {{"the inverse rebuilds the input", inverse_rebuilds}},
});

}  // namespace
}  // namespace tenon::test::unique
