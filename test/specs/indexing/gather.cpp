#include "specs/indexing/lookups.h"

namespace tenon::test::gather {
namespace {

constexpr GatherND kSkip{.bounds = Bounds::skip};
constexpr GatherND kStrict{.bounds = Bounds::strict};

template <class Op>
Case<Op> gather(const Lookup<Op>& lookup, const std::vector<DType>& dtypes = {}) {
  return {lookup.name(), lookup.form, {data(lookup.table), lookup.indices()}, dtypes};
}

Case<GatherND> gather(const GatherND& param, const Shape& src, const Shape& lookups, int arity,
                      const std::vector<DType>& dtypes = {}) {
  const Lookup<GatherND> lookup{param, src, Shape(lookups).append(Shape{arity}.from(0))};
  return gather(lookup, dtypes);
}

std::vector<Case<GatherND>> cases() {
  const std::vector<DType> bytes = {DType::u8};
  std::vector<Case<GatherND>> all = {
      gather({}, {}, {3}, 0),
      gather({}, {4, 5}, {2, 3}, 0),
      gather({}, {4, 5}, {0}, 1),
      gather({}, {50}, {700}, 1),
      gather(kStrict, {9, 11}, {333}, 2),
      gather(kSkip, {9, 11, 4}, {333}, 2),
      gather(kSkip, {0, 4}, {5}, 1),
      gather({}, {3, 4, 5, 2}, {6, 7}, 3),
      gather({.batch_dims = 2}, {3, 4, 9, 2}, {3, 4, 11}, 1),
      gather({.batch_dims = 1}, {300, 5}, {300}, 1),
      gather(kSkip, {5, 3, 200}, {9}, 1, kEachSize),
      gather({}, {100}, {40000}, 1, kEachSize),
      gather(kSkip, {2, 131077}, {3}, 1, {DType::f64}),   // Slices that are themselves split.
      gather(kSkip, {50, 13}, {81000}, 1, {DType::f64}),  // Streamed, short, in units and long.
      gather(kSkip, {50, 22}, {48000}, 1, {DType::f64}),
      gather(kSkip, {50, 131}, {8100}, 1, {DType::f64}),
  };
  for (const int64_t width : {2, 3, 7, 8, 15, 16, 17, 32, 48, 64, 65, 128, 512, 513}) {
    all.push_back(gather(kSkip, {20, width}, {70}, 1, bytes));
  }
  for (const int64_t count : {255, 256, 257, 320, 321, 513})
    all.push_back(gather({}, {99}, {count}, 1, bytes));
  all.push_back(gather({.batch_dims = 1}, {kPastGridLimit, 1, 1}, {kPastGridLimit, 1}, 1, bytes));
  all.push_back(gather({.batch_dims = 1}, {1, kPastGridLimit, 1}, {1, kPastGridLimit}, 1, bytes));
  all.push_back(gather({.batch_dims = 1}, {1, 1, kPastGridLimit}, {1, 1}, 1, bytes));
  return all;
}

template <class Op>
Case<Op> generate(Generator& random) {
  return gather(random_lookup<Op>(random));
}

const HostTensor kTable = f32({2, 3}, {10, 11, 12, 13, 14, 15});

std::vector<Answer<GatherND>> answers() {
  return {
      {"elements", {}, {kTable, i64({2, 2}, {0, 2, 1, 0})}, {f32({2}, {12, 13})}},
      {"rows", {}, {kTable, i32({2, 1}, {1, 0})}, {f32({2, 3}, {13, 14, 15, 10, 11, 12})}},
      {"negative index", {}, {kTable, i64({2}, {1, -1})}, {f32({}, {15})}},
      {"batched", {.batch_dims = 1}, {kTable, i64({2, 1}, {2, 0})}, {f32({2}, {12, 13})}},
      {"skipped", kSkip, {kTable, i64({3, 2}, {-1, -1, 1, 1, 0, 3})}, {f32({3}, {0, 14, 0})}},
      {"eight coordinates",
       {},
       {iota({2, 2, 2, 2, 2, 2, 2, 2}), i64({8}, {1, 0, 1, 1, 0, 0, 1, 0})},
       {f32({}, {0b10110010})}},
      {"empty slices", {}, {zeros({3, 0, 2}), i64({2, 1}, {2, 0})}, {zeros({2, 0, 2})}},
      {"very many of nothing",
       {},
       {zeros({0}), zeros({int64_t{1} << 40, 0}, DType::i64)},
       {zeros({int64_t{1} << 40, 0})}},
  };
}

std::vector<Refusal<GatherND>> index_errors() {
  std::vector<Refusal<GatherND>> all = {
      {kStrict,
       {kTable, i64({2}, {0, -1})},
       "index[1] = -1 is out of range for axis 1 of src f32[2,3]"},
      {{},
       {kTable, i64({2, 2}, {1, 2, 0, 4})},
       "index[1, 1] = 4 is out of range for axis 1 of src f32[2,3]"},
      {{},
       {zeros({3, 0, 2}), i64({1, 1}, {7})},
       "index[0, 0] = 7 is out of range for axis 0 of src f32[3,0,2]"},
      {{},
       {zeros({0, 2}), i32({1}, {0})},
       "index[0] = 0 is out of range for axis 0 of src f32[0,2]"},
  };
  // Each alone, and then among enough good tuples for vectors and several threads, before another.
  const std::vector<std::pair<int, int64_t>> bad = {
      {1, 4}, {1, 4294967297}, {0, int64_t{1} << 62}, {0, INT64_MIN}, {0, INT64_MAX}, {1, -4}};
  for (const auto& [axis, value] : bad) {
    for (const int64_t row : {0, 20001}) {
      HostTensor index({2 * row + 1, 2}, DType::i64);
      index.set_bits(2 * row + axis, value);
      if (row > 0) index.set(index.numel() - 1, 9);
      all.push_back({{},
                     {kTable, index},
                     "index[" + std::to_string(row) + ", " + std::to_string(axis) +
                         "] = " + std::to_string(value) + " is out of range for axis " +
                         std::to_string(axis) + " of src f32[2,3]"});
    }
  }
  return all;
}

void gathers_compose(const Handle& handle, Generator& random) {
  const HostTensor x = any_bits().make({7, random.between(1, 40)}, DType::f16, random);
  const HostTensor first = uniform_int(-7, 6).make({12, 1}, DType::i64, random);
  const HostTensor second = uniform_int(-12, 11).make({30, 1}, DType::i32, random);
  const auto take = [&](const HostTensor& src, const HostTensor& index) {
    return run(handle, GatherND{}, {src, index}).dst;
  };
  expect_same("dst", take(take(x, first), second), take(x, take(first, second)));
}

const bool kRegistered = register_spec<GatherND>({
    .cases = cases(),
    .generate = generate<GatherND>,
    .answers = answers(),
    .layout_errors =
        {{{}, {kTable, zeros({2})}, "index f32[2] must be i32 or i64"},
         {{}, {kTable, i64({}, {0})}, "index i64[] needs a last axis to hold the coordinates"},
         {{},
          {kTable, i64({3}, {0, 0, 0})},
          "index i64[3] holds 3 coordinates, but src f32[2,3] has 2 axes after its 0 batch axes"},
         {{.batch_dims = -1},
          {kTable, i64({2, 1}, {0, 0})},
          "batch_dims = -1 must be from 0 to 1 for src f32[2,3] and index i64[2,1]"},
         {{.batch_dims = 2},
          {kTable, i64({2, 1}, {0, 0})},
          "batch_dims = 2 must be from 0 to 1 for src f32[2,3] and index i64[2,1]"},
         {{.batch_dims = 1},
          {kTable, i64({1, 1}, {0})},
          "src f32[2,3] and index i64[1,1] differ on batch axis 0"},
         {{},
          {kTable, i64({1, 1, 1, 1, 1, 1, 1, 0}, {})},
          "src f32[2,3] and index i64[1,1,1,1,1,1,1,0] give dst rank 9, which exceeds the limit of "
          "8"}},
    .index_errors = index_errors(),
    .laws = {{"gathers compose", gathers_compose}},
});

const bool kGatherRegistered = register_spec<Gather>({
    .cases = {gather<Gather>({{}, {50, 7}, {}}), gather<Gather>({{}, {50, 7}, {3, 0}}),
              gather<Gather>({{}, {50, 32}, {9, 11}}),
              gather<Gather>(
                  {{1}, {5, 40}, {301}}),  // The index repeats inside a batch of offsets.
              gather<Gather>({{1, Bounds::skip}, {300, 4, 3}, {2}}),
              gather<Gather>({{-1, Bounds::strict}, {3, 5, 9}, {1}}),
              gather<Gather>({{1}, {7, 100}, {5001}}, kEachSize),
              gather<Gather>({{1}, {kPastGridLimit, 2}, {1}}, {DType::u8})},
    .generate = generate<Gather>,
    .answers = {{"rows", {}, {kTable, i64({2}, {1, 0})}, {f32({2, 3}, {13, 14, 15, 10, 11, 12})}},
                {"columns by a matrix",
                 {1},
                 {kTable, i32({1, 2}, {-1, 0})},
                 {f32({2, 1, 2}, {12, 10, 15, 13})}},
                {"a scalar index", {-1}, {kTable, i64({}, {1})}, {f32({2}, {11, 14})}},
                {"skipped",
                 {1, Bounds::skip},
                 {kTable, i64({2}, {-1, 2})},
                 {f32({2, 2}, {0, 12, 0, 15})}}},
    .layout_errors = {{{2}, {kTable, i64({1}, {0})}, "axis 2 is out of range for src f32[2,3]"},
                      {{}, {kTable, zeros({1})}, "index f32[1] must be i32 or i64"},
                      {{},
                       {kTable, i64({1, 1, 1, 1, 1, 1, 1, 1}, {0})},
                       "src f32[2,3] and index i64[1,1,1,1,1,1,1,1] give dst rank 9, which exceeds "
                       "the limit of 8"}},
    .index_errors = {{{1},
                      {kTable, i64({3}, {0, 3, 4})},
                      "index[1] = 3 is out of range for axis 1 of src f32[2,3]"},
                     {{1},
                      {zeros({0, 3}), i64({}, {-4})},
                      "index = -4 is out of range for axis 1 of src f32[0,3]"}},
});

const bool kElementsRegistered = register_spec<GatherElements>({
    .cases = {gather<GatherElements>({{}, {50}, {700}}),
              gather<GatherElements>({{}, {9, 40}, {13, 37}}),
              gather<GatherElements>({{1}, {9, 40}, {8, 101}}),
              gather<GatherElements>({{1, Bounds::skip}, {3, 0, 4}, {3, 2, 4}}),
              gather<GatherElements>({{-1}, {40, 300}, {40, 1001}}, kEachSize),
              gather<GatherElements>({{1, Bounds::skip}, {3, 5000}, {3, 350001}}, {DType::f64}),
              gather<GatherElements>({{1}, {kPastGridLimit, 2}, {kPastGridLimit, 1}}, {DType::u8})},
    .generate = generate<GatherElements>,
    .answers =
        {{"along rows", {1}, {kTable, i64({2, 2}, {2, 2, 0, -2})}, {f32({2, 2}, {12, 12, 13, 14})}},
         {"smaller off the axis",
          {},
          {kTable, i32({3, 1}, {1, 0, 1})},
          {f32({3, 1}, {13, 10, 13})}}},
    .layout_errors = {{{},
                       {kTable, i64({1}, {0})},
                       "index i64[1] must have the rank of src f32[2,3]"},
                      {{1},
                       {kTable, i64({3, 1}, {0, 0, 0})},
                       "index i64[3,1] is larger than src f32[2,3] on axis 0"}},
    .index_errors = {{{},
                      {kTable, i64({1, 3}, {0, 1, 2})},
                      "index[0, 2] = 2 is out of range for axis 0 of src f32[2,3]"},
                     {{1},
                      {kTable, i64({2, 9}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4294967296, 0, 0, 0, 0,
                                            0, 0})},
                      "index[1, 2] = 4294967296 is out of range for axis 1 of src f32[2,3]"}},
});

}  // namespace
}  // namespace tenon::test::gather
