#include "drivers/spec.h"

namespace tenon::test::argmax {
namespace {

template <class Op>
std::vector<Case<Op>> cases() {
  std::vector<Case<Op>> all;
  const auto add = [&](int axis, const Shape& shape, const std::vector<DType>& dtypes = {}) {
    const std::string name = to_string(shape) + " along " + std::to_string(axis);
    // Generator bits would nearly always have a NaN early in a long line.
    all.push_back({name, {axis}, {data(shape, uniform(-100, 100))}, dtypes});
    if (dtypes.size() != 1) all.push_back({name + ", tied", {axis}, {tied(shape, 40)}, dtypes});
  };
  add(1, {0, 3});
  add(0, {1});
  add(1, {301, 7});
  add(1, {9, 64});
  add(1, {5, 65});
  add(1, {3, 512}, kEachSize);
  add(1, {3, 1301});
  add(1, {2, 21, 37});
  add(0, {600, 3}, kEachSize);
  add(0, {1030, 17}, {DType::f32, DType::i64});
  add(0, {3, 2051}, {DType::f16, DType::f64});
  add(1, {2, kPastGridLimit + 15}, {DType::f32});
  add(1, {kPastGridLimit, 2}, {DType::u8});
  return all;
}

template <class Op>
Case<Op> generate(Generator& random) {
  Shape shape = random_shape(random, 1, 4);
  const int axis = random_axis(random, shape);
  int64_t& extent = shape[(axis + shape.size()) % shape.size()];
  extent = std::max<int64_t>(extent, 1);
  return {"", {axis, random.chance(0.5)}, {random.chance(0.5) ? tied(shape) : data(shape)}};
}

template <class Op>
void finds_nan_anywhere(const Handle& handle, Generator& random) {
  HostTensor src = uniform(-1, 1).make({random.between(1, 3000)}, DType::f32, random);
  const int64_t first = random.between(0, src.numel() - 1);
  src.set(random.between(first, src.numel() - 1), kNaN);
  src.set(first, -kNaN);
  expect_same("index", run(handle, Op{}, {src}).index, i64({}, {first}));
}

template <class Op>
Spec<Op> spec(const std::vector<Answer<Op>>& answers) {
  return {.cases = cases<Op>(),
          .generate = generate<Op>,
          .answers = answers,
          .layout_errors = {{{},
                             {zeros({2, 0})},
                             "axis 1 of src f32[2,0] is empty, so it has no extreme"},
                            {{1}, {zeros({2})}, "axis 1 is out of range for src f32[2]"}},
          .laws = {{"finds the first NaN anywhere", finds_nan_anywhere<Op>}}};
}

const HostTensor kMatrix = f32({2, 3}, {-0.0, 7, 7, 0, kNaN, -kInf});

const bool kMaxRegistered =
    register_spec(spec<Argmax>({{"rows", {}, {kMatrix}, {i64({2}, {1, 1})}},
                                {"columns", {0, true}, {kMatrix}, {i64({1, 3}, {0, 1, 0})}}}));
const bool kMinRegistered =
    register_spec(spec<Argmin>({{"rows", {}, {kMatrix}, {i64({2}, {0, 1})}},
                                {"columns", {0, true}, {kMatrix}, {i64({1, 3}, {0, 1, 1})}}}));

}  // namespace
}  // namespace tenon::test::argmax
