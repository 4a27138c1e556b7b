#include "drivers/spec.h"

namespace tenon::test::sort {
namespace {

const std::vector<DType> kBothKeys = {DType::f32, DType::i64};

/// Ascending, which is the worst order for keeping the largest.
Input rising(const Shape& shape) {
  return Input([=](DType dtype, Generator&) { return iota(shape, dtype); });
}

/// Close together but for a few, so that the highest bits tell little.
Input clustered(const Shape& shape) {
  return Input([=](DType dtype, Generator& random) {
    HostTensor values(shape, dtype);
    for (int64_t i = 0; i < values.numel(); ++i) {
      values.set_bits(i, random.bits() >> (random.chance(0.01) ? 0 : random.between(40, 60)));
    }
    return values;
  });
}

/// Rising, but far higher in 64 neighbouring places of every 512, which few threads then have.
Input periodic(const Shape& shape) {
  return Input([=](DType dtype, Generator&) {
    HostTensor values(shape, dtype);
    for (int64_t i = 0; i < values.numel(); ++i)
      values.set(i, static_cast<double>(i % 512 < 64 ? 100000 + i : i));
    return values;
  });
}

template <class Op>
Case<Op> rank(const Op& param, const std::string& kind, const Shape& shape,
              const std::vector<DType>& dtypes = {}) {
  const Input src = kind == "tied"        ? tied(shape)
                    : kind == "rising"    ? rising(shape)
                    : kind == "periodic"  ? periodic(shape)
                    : kind == "clustered" ? clustered(shape)
                                          : data(shape);
  return {to_string(param) + " of " + kind + " " + to_string(shape), param, {src}, dtypes};
}

std::vector<Case<Sort>> sort_cases() {
  std::vector<Case<Sort>> all = {
      rank<Sort>({}, "any", {0, 5}),
      rank<Sort>({}, "any", {5, 0}),
      rank<Sort>({0, true}, "tied", {37, 3}),
      rank<Sort>({}, "tied", {2, 300}),
      rank<Sort>({-1, true}, "any", {2, 1100}),
      rank<Sort>({}, "clustered", {2, 4097}, kBothKeys),
      rank<Sort>({1, true}, "any", {2, 1030, 3}, kEachSize),
      rank<Sort>({}, "any", {33000}, kBothKeys),  // Several buckets.
      rank<Sort>({0, true}, "tied", {kPastGridLimit}, {DType::bf16}),
      rank<Sort>({}, "clustered", {50000}, {DType::i32}),
      rank<Sort>({}, "any", {9000, 4}, {DType::u8}),
  };
  for (const int64_t length : {1, 16, 17, 64, 65, 128, 129, 256, 257, 512, 513}) {
    all.push_back(rank<Sort>({}, "any", {3, length}, kBothKeys));
  }
  return all;
}

std::vector<Case<TopK>> top_k_cases() {
  return {
      rank<TopK>({0}, "any", {3, 5}),
      rank<TopK>({0}, "any", {3, 0}),
      rank<TopK>({5}, "tied", {3, 5}),
      rank<TopK>({8}, "any", {40, 64}),
      rank<TopK>({8, -1, false}, "tied", {9, 67}),
      rank<TopK>({3}, "tied", {2, 1100}),
      rank<TopK>({2, 0, false}, "any", {700, 3}, kEachSize),
      rank<TopK>({50}, "any", {2, 13001}, kEachSize),
      rank<TopK>({50}, "rising", {9001}, kBothKeys),
      rank<TopK>({50}, "periodic", {16000}, {DType::f32}),
      rank<TopK>({128, -1, false}, "tied", {3, 4099}, {DType::boolean, DType::bf16, DType::i32}),
      rank<TopK>({1}, "any", {5, 515}, kEachSize),
      rank<TopK>({20}, "any", {16384 + 3}, {DType::i16}),  // Its last part has fewer than k.
      rank<TopK>({200}, "any", {2500}, kBothKeys),
      rank<TopK>({1100, -1, false}, "any", {4500}, {DType::f32}),
      rank<TopK>({7}, "any", {131201}, {DType::f32}),
      rank<TopK>({2}, "any", {2, 131073}, {DType::u8}),  // One line on all threads.
      rank<TopK>({7, -1, false}, "tied", {20001}, {DType::f16, DType::f64}),
  };
}

Case<Sort> generate_sort(Generator& random) {
  const Shape shape = random_shape(random, 1, 4);
  return rank<Sort>({random_axis(random, shape), random.chance(0.5)},
                    random.chance(0.5) ? "tied" : "any", shape);
}

Case<TopK> generate_top_k(Generator& random) {
  const Shape shape = random_shape(random, 1, 4);
  const int axis = random_axis(random, shape);
  const int64_t k =
      random.between(0, shape[(axis + shape.size()) % shape.size()]) / random.between(1, 4);
  return rank<TopK>({k, axis, random.chance(0.5)}, random.chance(0.5) ? "tied" : "any", shape);
}

void index_gathers_values(const Handle& handle, Generator& random) {
  const HostTensor src = tied({3, random.between(1, 200)}, 20)(DType::f16, random);
  const auto [values, index] = run(handle, Sort{-1, random.chance(0.5)}, {src});
  expect_same("values", values, run(handle, GatherElements{1}, {src, index}).dst);
}

const HostTensor kZeroSigns = f32({5}, {0, -0.0, -1, 0, -0.0});
const HostTensor kWithNaN = f32({5}, {2, kNaN, 5, 1, 4});

const bool kSortRegistered = register_spec<Sort>({
    .cases = sort_cases(),
    .generate = generate_sort,
    .answers = {{"signed zero",
                 {},
                 {kZeroSigns},
                 {f32({5}, {-1, 0, -0.0, 0, -0.0}), i64({5}, {2, 0, 1, 3, 4})}},
                {"stable when descending",
                 {0, true},
                 {kZeroSigns},
                 {f32({5}, {0, -0.0, 0, -0.0, -1}), i64({5}, {0, 1, 3, 4, 2})}},
                {"NaN of either sign is largest",
                 {},
                 {f32({4}, {-kNaN, kInf, kNaN, -kInf})},
                 {f32({4}, {-kInf, kInf, -kNaN, kNaN}), i64({4}, {3, 1, 0, 2})}},
                {"columns of bytes",
                 {0},
                 {HostTensor({2, 2}, DType::u8, {200, 1, 100, 255})},
                 {HostTensor({2, 2}, DType::u8, {100, 1, 200, 255}), i64({2, 2}, {1, 0, 0, 1})}}},
    .layout_errors = {{{}, {zeros({})}, "axis -1 is out of range for src f32[]"}},
    .laws = {{"the index gathers the values", index_gathers_values}},
});

const bool kTopKRegistered = register_spec<TopK>({
    .cases = top_k_cases(),
    .generate = generate_top_k,
    .answers =
        {{"NaN is largest", {2}, {kWithNaN}, {f32({2}, {kNaN, 5}), i64({2}, {1, 2})}},
         {"NaN is not smallest", {2, -1, false}, {kWithNaN}, {f32({2}, {1, 2}), i64({2}, {3, 0})}},
         {"negated minimum",
          {2, -1, false},
          {i32({4}, {4, INT32_MIN, INT32_MAX, 0})},
          {i32({2}, {INT32_MIN, 0}), i64({2}, {1, 3})}}},
    .layout_errors =
        {{{6}, {kWithNaN}, "k = 6 must be from 0 to 5, the extent of axis 0 of src f32[5]"},
         {{-1}, {kWithNaN}, "k = -1 must be from 0 to 5, the extent of axis 0 of src f32[5]"}},
});

}  // namespace
}  // namespace tenon::test::sort
