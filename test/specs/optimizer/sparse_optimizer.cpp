#include "drivers/floats.h"

namespace tenon::test::sparse_optimizer {
namespace {

constexpr Tolerance kTolerance{.ulps = 1, .terms = 16};

/// The sums of the gradients are exact, and the steps too small to cancel a weight.
template <class Op>
Case<Op> update(const Op& param, const Shape& table, const Shape& index,
                const DTypes& dtypes = {}) {
  const int64_t rows = table[0];
  Case<Op> made{
      to_string(param) + " of " + to_string(table) + " at " + to_string(index), param, {}, dtypes};
  if constexpr (std::is_same_v<Op, SparseAdagrad>) {
    if (param.row_wise)
      made.tolerance = Tolerance{1, kTolerance.terms + count_of(table.with(0, 1))};
  }
  InputsOf<Op, Input>& in = made.inputs;
  const Input weights = data(table, uniform(-2, -1));
  in.weights = count_of(index) % 2 == 0 ? widened(weights) : weights;
  in.index = param.bounds == Bounds::skip
                 ? indices(index, -1, rows)
                 : indices(index, param.bounds == Bounds::wrap ? -rows : 0, rows - 1);
  in.grads = data(Shape(index).append(table.from(1)), quarters(0.25, 1));
  in.learning_rate = f32({}, {0.1});
  if (count_of(index) % 3 == 0) {
    in.loss_scale = f32({}, {3});
    in.clip = precisely({}, {0.75});
    in.skip = filled({}, count_of(index) % 5 == 0 ? 1 : 0, DType::boolean);
  }
  if constexpr (std::is_same_v<Op, SparseAdagrad>)
    in.variances = widened(data(param.row_wise ? Shape{rows} : table, uniform(0.25, 1)));
  if constexpr (std::is_same_v<Op, SparseAdam>) {
    in.momenta = in.variances = widened(data(table, uniform(0.25, 1)));
    in.step = i64({}, {9});
    made.hints.new_step = LayoutHint{};
  }
  return made;
}

template <class Op>
std::vector<Case<Op>> cases(const std::vector<Op>& params) {
  std::vector<Case<Op>> all;
  for (Op param : params) {
    all.insert(all.end(),
               {update(param, {5, 3}, {0}), update(param, {5, 0}, {4}), update(param, {5}, {}),
                update(param, {9, 131}, {2, 7}), update(param, {9, 16}, {15}),
                update(param, {2, 5}, {2501}, {DType::bf16, DType::f32}),
                update(param, {3000, 2}, {4001}, {DType::f32})});
    param.bounds = Bounds::skip;
    all.push_back(update(param, {0, 3}, {4}));
  }
  return all;
}

template <class Op>
Case<Op> generate(Generator& random) {
  const Shape table = random_shape(random, 1, 3);
  Op param;
  param.bounds = table[0] == 0 ? Bounds::skip : static_cast<Bounds>(random.between(0, 2));
  if constexpr (std::is_same_v<Op, SparseAdagrad>) param.row_wise = random.chance(0.5);
  return update(param, table, {random.between(0, 20)});
}

const HostTensor kTable = f32({3, 2}, {1, 2, kNaN, 4, 5, 6});
const HostTensor kState = f32({3, 2}, {0, 0, 7, 7, 0, 0});
const HostTensor kIndex = i64({3}, {0, -1, 0});
const HostTensor kBadIndex = i32({3}, {0, 3, 0});
const HostTensor kGrads = f32({3, 2}, {1, 1, -2, 2, 3, -5});
const HostTensor kRate = f32({}, {0.5});
const std::string kOutOfRange = "index[1] = 3 is out of range for axis 0 of weights f32[3,2]";

/// Adagrad's and Adam's first step is the sign of the summed gradient.
const HostTensor kBySign = f32({3, 2}, {0.5, 2.5, kNaN, 4, 5.5, 5.5});

const bool kSgdRegistered = register_spec<SparseSgd>({
    .dtypes = kFloats,
    .tolerance = kTolerance,
    .cases = cases<SparseSgd>({{}}),
    .generate = generate<SparseSgd>,
    .answers = {{"duplicates add",
                 {},
                 {kTable, kIndex, kGrads, kRate},
                 {f32({3, 2}, {-1, 4, kNaN, 4, 6, 5})}}},
    .layout_errors =
        {{{},
          {kTable, kIndex, zeros({2, 2}), kRate},
          "grads f32[2,2] must have shape [3,2] for weights f32[3,2] and index i64[3]"},
         {{},
          {kTable, kIndex, zeros({3, 2}, DType::f64), kRate},
          "grads f64[3,2] must be f16, bf16 or f32 beside weights f32[3,2]"}},
    .index_errors = {{{}, {kTable, kBadIndex, kGrads, kRate}, kOutOfRange}},
});

const bool kAdagradRegistered = register_spec<SparseAdagrad>({
    .dtypes = kFloats,
    .tolerance = kTolerance,
    .cases = cases<SparseAdagrad>({{}, {0.01, true}}),
    .generate = generate<SparseAdagrad>,
    .answers = {{"duplicates add before they are squared",
                 {},
                 {kTable, kState, kIndex, kGrads, kRate},
                 {kBySign, f32({3, 2}, {16, 16, 7, 7, 4, 4})}},
                {"row-wise",
                 {.row_wise = true},
                 {kTable, zeros({3}), kIndex, kGrads, kRate},
                 {kBySign, f32({3}, {16, 0, 4})}}},
    .layout_errors = {{{.row_wise = true},
                       {kTable, kState, kIndex, kGrads, kRate},
                       "variances f32[3,2] must be f32[3]"},
                      {{-1},
                       {kTable, kState, kIndex, kGrads, kRate},
                       "eps = -1 must be finite and at least 0"}},
    .index_errors = {{{}, {kTable, kState, kBadIndex, kGrads, kRate}, kOutOfRange}},
});

const bool kAdamRegistered = register_spec<SparseAdam>({
    .dtypes = kFloats,
    .tolerance = kTolerance,
    .cases = cases<SparseAdam>({{0.9, 0.95, 0.01}}),
    .generate = generate<SparseAdam>,
    .answers = {{"other rows do not decay",
                 {0.5, 0.75},
                 {kTable, kState, kState, kIndex, kGrads, kRate, i64({}, {0})},
                 {kBySign, f32({3, 2}, {2, -2, 7, 7, -1, 1}), f32({3, 2}, {4, 4, 7, 7, 1, 1}),
                  i64({}, {1})},
                 {.new_step = LayoutHint{}}}},
    .layout_errors = {{{},
                       {kTable, zeros({3}), kState, kIndex, kGrads, kRate, i64({}, {0})},
                       "momenta f32[3] must be f32[3,2]"}},
    .index_errors = {{{},
                      {kTable, kState, kState, kBadIndex, kGrads, kRate, i64({}, {0})},
                      kOutOfRange}},
});

}  // namespace
}  // namespace tenon::test::sparse_optimizer
