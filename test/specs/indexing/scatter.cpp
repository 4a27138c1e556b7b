#include "specs/indexing/lookups.h"

namespace tenon::test::scatter {
namespace {

using enum Reduction;

constexpr std::array kReductions = {none, add, mul, max, min};

ScatterND converse(const GatherND& form, Reduction reduction) {
  return {form.batch_dims, reduction, form.bounds};
}
Scatter converse(const Gather& form, Reduction reduction) {
  return {.axis = form.axis, .reduction = reduction, .bounds = form.bounds};
}
ScatterElements converse(const GatherElements& form, Reduction reduction) {
  return {form.axis, reduction, form.bounds};
}

template <class Form>
using Converse = decltype(converse(Form{}, none));

/// Its values make every order of folding give the same bits.
template <class Form>
Case<Converse<Form>> scatter(Reduction reduction, const Lookup<Form>& lookup,
                             const std::vector<DType>& dtypes = {}) {
  const auto values = [&](const Shape& shape) {
    return reduction == none ? data(shape) : exact_terms(shape, reduction);
  };
  return {to_string(reduction) + ", " + lookup.name(),
          converse(lookup.form, reduction),
          {values(lookup.table), lookup.indices(), values(lookup.gathered())},
          dtypes};
}

template <class Form>
Case<Converse<Form>> averaged(const Lookup<Form>& lookup) {
  Case<Converse<Form>> given = scatter(
      mean, lookup, {DType::f16, DType::bf16, DType::f32, DType::f64, DType::i32, DType::i64});
  given.tolerance = Tolerance{.ulps = 0.51, .terms = 0};
  return given;
}

template <class Form>
Case<Converse<Form>> generate(Generator& random) {
  if (random.chance(0.15)) return averaged(random_lookup<Form>(random));
  return scatter(kReductions[random.between(0, 4)], random_lookup<Form>(random));
}

/// Sums that round, and so would show an order that varies.
Case<Scatter> rounding(const Lookup<Gather>& lookup, const std::vector<DType>& dtypes) {
  return {"rounding, " + lookup.name(),
          converse(lookup.form, add),
          {data(lookup.table, uniform(-1, 1)), lookup.indices(),
           data(lookup.gathered(), uniform(-1, 1))},
          dtypes,
          Tolerance{.terms = lookup.index[0]}};
}

/// f32 data beside updates of the dtype under test.
Case<Scatter> mixed(Reduction reduction, const Lookup<Gather>& lookup) {
  Case<Scatter> given = scatter(reduction, lookup, {DType::f16, DType::bf16});
  given.name = "mixed, " + given.name;
  given.inputs.updates = exact_terms(lookup.gathered(), reduction);
  given.inputs.data = Input([terms = exact_terms(lookup.table, reduction)](
                                DType, Generator& random) { return terms(DType::f32, random); });
  return given;
}

Case<Scatter> padded(const Lookup<Gather>& lookup, int64_t padding_index) {
  Case<Scatter> given = scatter(add, lookup, {DType::bf16, DType::f32});
  given.param.padding_index = padding_index;
  given.name = "padded, " + given.name;
  return given;
}

std::vector<Case<Scatter>> row_cases() {
  const std::vector<DType> f32_only = {DType::f32};
  const std::vector<DType> both = {DType::bf16, DType::f32};
  std::vector<Case<Scatter>> all;
  for (const Reduction reduction : kReductions) {
    all.push_back(scatter<Gather>(reduction, {{}, {9, 16}, {70}}));
    all.push_back(scatter<Gather>(reduction, {{0, Bounds::skip}, {9, 91}, {40}}));
    all.push_back(mixed(reduction, {{}, {9, 24}, {90}}));
    all.push_back(mixed(reduction, {{}, {9, 3}, {90}}));
    // Several chunks, hot slices, and runs that span three levels of partial results.
    all.push_back(scatter<Gather>(reduction, {{}, {3000}, {25001}, 0.6},
                                  {DType::boolean, DType::f16, DType::i64}));
    Case<Scatter> specials = scatter<Gather>(reduction, {{}, {40, 19}, {50}}, kFloats);
    if (reduction != max && reduction != min) continue;
    specials.name = "specials, " + specials.name;
    specials.inputs.updates = tied({50, 19}, 30);
    specials.tolerance = Tolerance{.ulps = 0};
    all.push_back(specials);
  }
  all.push_back(scatter<Gather>(add, {{}, {5, 3}, {0}}));
  all.push_back(scatter<Gather>(add, {{1}, {20, 6, 2}, {3, 4}}));
  all.push_back(scatter<Gather>(add, {{1}, {16, 300}, {1100}}, both));
  all.push_back(scatter<Gather>(add, {{0, Bounds::skip}, {9000, 4}, {8193}}, both));
  all.push_back(scatter<Gather>(add, {{}, {2, 8203}, {5}}, both));  // Slices that are split.
  all.push_back(scatter<Gather>(add, {{}, {1}, {kPastGridLimit}}, f32_only));
  all.push_back(mixed(add, {{}, {99, 2}, {25001}, 0.5}));
  all.push_back(averaged<Gather>({{1, Bounds::skip}, {3, 9, 19}, {5, 8}}));
  all.push_back(padded({{}, {7, 5}, {60}}, -1));
  all.push_back(padded({{1}, {3, 50}, {9000}, 0.5}, 0));
  all.push_back(rounding({{}, {500, 4}, {25001}, 0.7}, both));
  return all;
}

const HostTensor kZeros = zeros({2, 3});

std::vector<Answer<Scatter>> row_answers() {
  const auto ones = [](const Shape& shape, DType dtype) {
    return HostTensor(shape, dtype, std::vector<double>(TensorLayout(shape, dtype).numel(), 1));
  };
  const HostTensor pairs = i64({5}, {0, 0, 1, 1, 2});
  const HostTensor fives = f32({3}, {-5, -5, -5});
  const HostTensor nans = f32({5}, {kNaN, 1, 1, kNaN, -0.0});
  std::vector<Answer<Scatter>> all = {
      {"the last wins",
       {},
       {kZeros, i64({3}, {1, 0, 1}), iota({3, 3})},
       {f32({2, 3}, {3, 4, 5, 6, 7, 8})}},
      {"columns",
       {1, mul},
       {iota({2, 3}), i32({2}, {-1, 2}), f32({2, 2}, {2, 3, 4, 5})},
       {f32({2, 3}, {0, 1, 12, 3, 4, 100})}},
      {"a mean takes in data",
       {0, mean},
       {fives, pairs, f32({5}, {1, 1, 7, 7, 6})},
       {f32({3}, {-1, 3, 0.5})}},
      {"a mean of integers rounds down",
       {0, mean},
       {i32({3}, {-1, 1, INT32_MIN}), pairs, i32({5}, {0, 0, 2, 2, 1})},
       {i32({3}, {-1, 1, INT32_MIN / 2})}},
      {"NaN in max", {0, max}, {fives, pairs, nans}, {f32({3}, {kNaN, kNaN, -0.0})}},
      {"NaN in min", {0, min}, {fives, pairs, nans}, {f32({3}, {kNaN, kNaN, -5})}},
      {"padding",
       {.reduction = add, .padding_index = 0},
       {zeros({2}), i64({3}, {0, 1, -2}), f32({3}, {1, 2, 3})},
       {f32({2}, {0, 2})}},
      {"booleans add as or",
       {0, add},
       {HostTensor::of<uint8_t>({3}, {0, 128, 7}, DType::boolean), i64({3}, {0, 0, 1}),
        HostTensor::of<uint8_t>({3}, {128, 128, 128}, DType::boolean)},
       {HostTensor::of<uint8_t>({3}, {1, 1, 7}, DType::boolean)}},
      {"integers wrap",
       {0, add},
       {i32({1}, {INT32_MAX}), i64({1}, {0}), i32({1}, {1})},
       {i32({1}, {INT32_MIN})}},
  };
  for (const DType dtype : {DType::f16, DType::bf16}) {
    all.push_back({"16-bit accumulation in " + to_string(dtype),
                   {0, add},
                   {zeros({1, 2}, dtype), zeros({4096}, DType::i64), ones({4096, 2}, dtype)},
                   {HostTensor({1, 2}, dtype, {4096, 4096})}});
  }
  return all;
}

std::vector<Refusal<Scatter>> row_index_errors() {
  HostTensor late = zeros({30000}, DType::i32);
  late.set(29000, 2);
  late.set(29999, -3);
  return {{{},
           {iota({2, 3}), i64({2}, {1, 2}), iota({2, 3})},
           "index[1] = 2 is out of range for axis 0 of data f32[2,3]"},
          {{0, add},
           {iota({2}), late, iota({30000})},
           "index[29000] = 2 is out of range for axis 0 of data f32[2]"},
          {{0, mean},
           {iota({2}, DType::f16), i64({2}, {1, 2}), iota({2}, DType::f16)},
           "index[1] = 2 is out of range for axis 0 of data f16[2]"},
          {{1, add},
           {zeros({0, 3}), i64({1}, {3}), zeros({0, 1})},
           "index[0] = 3 is out of range for axis 1 of data f32[0,3]"},
          {{0, add},
           {zeros({0, 3}), i64({1}, {0}), zeros({1, 3})},
           "index[0] = 0 is out of range for axis 0 of data f32[0,3]"}};
}

/// <gather(x), y> = <x, scatter-add(0, y)>, exactly, for whole numbers.
template <class Form>
void is_adjoint(const Handle& handle, Generator& random) {
  const Lookup<Form> lookup = random_lookup<Form>(random);
  const HostTensor index = lookup.indices()(DType::f32, random);
  const HostTensor x = uniform_int(-9, 9).make(lookup.table, DType::f32, random);
  const HostTensor y = uniform_int(-9, 9).make(lookup.gathered(), DType::f32, random);
  const HostTensor gathered = run(handle, lookup.form, {x, index}).dst;
  const HostTensor scattered =
      run(handle, converse(lookup.form, add), {zeros(lookup.table), index, y}).dst;
  expect_that(dot(gathered, y) == dot(x, scattered), "the products agree for " + lookup.name());
}

template <class Form>
Law is_gradient(const Lookup<Form>& lookup) {
  return {"the gradient of its gather", [=](const Handle& handle, Generator& random) {
            const HostTensor index = lookup.indices()(DType::f32, random);
            const HostTensor none_yet = zeros(lookup.table, DType::f64);
            check_gradient(
                uniform(-1, 1).make(lookup.table, DType::f64, random),
                [&](const HostTensor& x) {
                  return run(handle, lookup.form, {x, index}).dst;
                },
                [&](const HostTensor& grad) {
                  return run(handle, converse(lookup.form, add), {none_yet, index, grad}).dst;
                },
                random);
          }};
}

const HostTensor kTuples = i64({3, 2}, {1, -1, 0, 1, 1, 2});

const bool kNdRegistered = register_spec<ScatterND>({
    .cases = {scatter<GatherND>(add, {{}, {}, {3, 0}}),
              scatter<GatherND>(max, {{}, {4, 5}, {70, 0}}),
              scatter<GatherND>(none, {{}, {9, 11}, {333, 2}}),
              scatter<GatherND>(add, {{0, Bounds::skip}, {9, 11, 4}, {333, 2}}),
              scatter<GatherND>(add, {{0, Bounds::skip}, {0, 4}, {5, 1}}),
              scatter<GatherND>(min, {{2}, {5, 4, 9, 2}, {5, 4, 11, 1}}),
              scatter<GatherND>(mul, {{}, {2, 2, 2, 2, 2, 2, 2, 2}, {50, 8}}),
              scatter<GatherND>(add, {{}, {30, 40, 2}, {25001, 2}, 0.3}, {DType::f32})},
    .generate = generate<GatherND>,
    .answers = {{"tuples and duplicates, added",
                 {0, add},
                 {kZeros, kTuples, f32({3}, {5, 7, 6})},
                 {f32({2, 3}, {0, 7, 0, 0, 0, 11})}},
                {"tuples and duplicates, max",
                 {0, max},
                 {kZeros, kTuples, f32({3}, {5, 7, 6})},
                 {f32({2, 3}, {0, 7, 0, 0, 0, 6})}},
                {"batched",
                 {1},
                 {kZeros, i32({2, 1}, {2, 0}), f32({2}, {5, 7})},
                 {f32({2, 3}, {0, 0, 5, 7, 0, 0})}},
                {"skipped",
                 {0, none, Bounds::skip},
                 {kZeros, kTuples, f32({3}, {5, 7, 6})},
                 {f32({2, 3}, {0, 7, 0, 0, 0, 6})}}},
    .layout_errors = {{{},
                       {kZeros, kTuples, zeros({2})},
                       "updates f32[2] must have shape [3] for data f32[2,3] and index i64[3,2]"},
                      {{0, mean},
                       {zeros({2, 3}, DType::u8), kTuples, zeros({3}, DType::u8)},
                       "a mean needs data u8[2,3] to be a float, i32 or i64"}},
    .index_errors = {{{0, add},
                      {iota({2, 3}), i64({2, 2}, {0, 0, 0, 4}), f32({2}, {1, 2})},
                      "index[1, 1] = 4 is out of range for axis 1 of data f32[2,3]"}},
    .laws = {{"adjoint", is_adjoint<GatherND>}},
    .gradients = {is_gradient<GatherND>({{}, {3, 4, 2}, {9, 2}})},
});

const bool kRowsRegistered = register_spec<Scatter>({
    .cases = row_cases(),
    .generate = generate<Gather>,
    .answers = row_answers(),
    .layout_errors =
        {{{.reduction = add, .padding_index = 2},
          {kZeros, i64({1}, {0}), zeros({1, 3})},
          "padding_index = 2 is out of range for axis 0 of data f32[2,3]"},
         {{},
          {kZeros, i64({1}, {0}), zeros({1, 3}, DType::f64)},
          "updates f64[1,3] must have the dtype of data f32[2,3], or be a 16-bit float beside f32"},
         {{-3},
          {kZeros, i64({1}, {0}), zeros({1, 3})},
          "axis -3 is out of range for data f32[2,3]"}},
    .index_errors = row_index_errors(),
    .laws = {{"adjoint", is_adjoint<Gather>}},
    .gradients = {is_gradient<Gather>({{1}, {2, 4, 3}, {2, 3}})},
});

const bool kElementsRegistered = register_spec<ScatterElements>({
    .cases = {scatter<GatherElements>(add, {{}, {50}, {700}}),
              scatter<GatherElements>(none, {{}, {9, 40}, {13, 37}}),
              scatter<GatherElements>(max, {{1}, {19, 40}, {18, 101}}),
              scatter<GatherElements>(add, {{1, Bounds::skip}, {17, 300}, {17, 1101}},
                                      {DType::f16, DType::f32}),
              scatter<GatherElements>(none, {{-1}, {17, 300}, {17, 1101}}, {DType::i16}),
              scatter<GatherElements>(add, {{}, {300, 3}, {9001, 3}, 0.5}, {DType::f32})},
    .generate = generate<GatherElements>,
    .answers = {{"a repeated index",
                 {0, add},
                 {zeros({2, 2}), i64({3, 2}, {1, 1, 0, 0, 1, 1}), f32({3, 2}, {1, 2, 3, 4, 5, 6})},
                 {f32({2, 2}, {3, 4, 6, 8})}},
                {"smaller off the axis",
                 {1},
                 {kZeros, i32({1, 2}, {-1, 0}), f32({1, 2}, {5, 7})},
                 {f32({2, 3}, {7, 0, 5, 0, 0, 0})}}},
    .layout_errors =
        {{{},
          {kZeros, i64({1, 2}, {0, 0}), zeros({1, 3})},
          "updates f32[1,3] must have shape [1,2] for data f32[2,3] and index i64[1,2]"}},
    .index_errors = {{{1, add},
                      {iota({2, 3}), i64({2, 1}, {1, 3}), f32({2, 1}, {1, 2})},
                      "index[1, 0] = 3 is out of range for axis 1 of data f32[2,3]"}},
    .laws = {{"adjoint", is_adjoint<GatherElements>}},
    .gradients = {is_gradient<GatherElements>({{1}, {3, 4}, {2, 7}})},
});

}  // namespace
}  // namespace tenon::test::scatter
