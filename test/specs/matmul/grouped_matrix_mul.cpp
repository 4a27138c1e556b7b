#include "specs/terms.h"

namespace tenon::test::grouped_matrix_mul {
namespace {

struct Sizes {
  int64_t rows, groups, depth, columns;
  unsigned extras = 0;
  DTypes dtypes{};
  int64_t margin = 0;  ///< Rows at each end that are in no group.

  std::string name() const { return to_string(Dims{rows, groups, depth, columns, extras, margin}); }
  Input offsets() const { return indptr(groups, margin, rows - margin); }
};

Case<GroupedMatrixMul> forward(const Sizes& s) {
  Case<GroupedMatrixMul> made{
      s.name(),
      {},
      {terms({s.rows, s.depth}), terms({s.groups, s.depth, s.columns}), s.offsets()},
      dtypes_for(s.extras, s.dtypes),
      {},
      {hint_for(s.extras)}};
  if ((s.extras & kBias) != 0)
    made.inputs.bias = wide_if((s.extras & kWideBias) != 0, terms({s.groups, s.columns}));
  return made;
}

Case<GroupedMatrixMulBackwardWeight> backward(const Sizes& s) {
  Case<GroupedMatrixMulBackwardWeight> made{
      s.name(),
      {},
      {terms({s.rows, s.columns}), terms({s.rows, s.depth}), s.offsets()},
      dtypes_for(s.extras, s.dtypes),
      {},
      {hint_for(s.extras)}};
  if ((s.extras & kBias) != 0) made.hints.grad_bias = hint_for(s.extras);
  return made;
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Sizes&)) {
  const DTypes one = {DType::f32};
  std::vector<Case<Op>> all;
  for (const Sizes& sizes : std::vector<Sizes>{{0, 2, 3, 4, kBias},
                                               {3, 0, 3, 4},
                                               {3, 2, 0, 4, kBias},
                                               {3, 2, 4, 0},
                                               {12, 4, 37, 19, kBias, {}, 2},
                                               {30, 2, 5, 3, kBias | kWideBias | kWideOutput},
                                               {900, 2, 3, 2, kBias, one, 70},
                                               {20, 3, 400, 2, kBias, {DType::bf16}},
                                               {14, 3, 17, 200, 0, one},
                                               {9, 2, 64, 3, kBias, one},
                                               // A GPU copies these in aligned chunks.
                                               {90, 3, 40, 16, kBias, {DType::f16}, 5},
                                               {150, 2, 8, 136, kBias, {DType::bf16}, 1}})
    all.push_back(make(sizes));
  return all;
}

Sizes random_sizes(Generator& random) {
  const int64_t rows = random.between(0, 30);
  return {rows,
          random.between(1, 3),
          random.between(1, 20),
          random.between(1, 9),
          static_cast<unsigned>(random.bits()) & (kBias | kWideBias),
          {},
          random.between(0, rows / 4)};
}

void gradient(const Handle& handle, Generator& random) {
  HostTensor a = sample({5, 2}, random);
  HostTensor b = sample({2, 2, 3}, random);
  HostTensor bias = sample({2, 3}, random);
  const HostTensor offsets = indptr(2, 0, 4)(DType::i32, random);
  const auto dst = [&] { return run(handle, GroupedMatrixMul{}, {a, b, offsets, bias}).dst; };
  const auto both = [&](const HostTensor& grad) {
    return run(handle, GroupedMatrixMulBackwardWeight{}, {grad, a, offsets},
               {.grad_bias = LayoutHint{}});
  };
  check_gradient_by(
      a, dst,
      [&](const HostTensor& grad) {
        return run(handle, GroupedMatrixMul{},
                   {grad, HostTensor(b.view().permute({0, 2, 1})), offsets})
            .dst;
      },
      random);
  check_gradient_by(
      b, dst, [&](const HostTensor& grad) { return both(grad).grad_b; }, random);
  check_gradient_by(
      bias, dst, [&](const HostTensor& grad) { return both(grad).grad_bias.value(); }, random);
}

const HostTensor kRows = f32({3, 1}, {1, 2, 3});
const HostTensor kWeights = f32({3, 1, 1}, {10, kNaN, 30});
const HostTensor kOffsets = i64({4}, {0, 2, 2, 3});

const bool kRegistered = register_spec<GroupedMatrixMul>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = cases(forward),
    .generate = [](Generator& random) { return forward(random_sizes(random)); },
    .answers = {{"an empty group", {}, {kRows, kWeights, kOffsets}, {f32({3, 1}, {10, 20, 90})}},
                {"rows in no group",
                 {},
                 {f32({3, 1}, {kNaN, 2, kNaN}), kWeights, i32({4}, {1, 2, 2, 2}),
                  f32({3, 1}, {1, kNaN, kNaN})},
                 {f32({3, 1}, {0, 21, 0})}}},
    .layout_errors = {{{}, {kRows, zeros({2, 1, 1}), kOffsets}, "b f32[2,1,1] must be f32[3,1,1]"},
                      {{}, {kRows, kWeights, kOffsets, zeros({1})}, "bias f32[1] must be f32[3,1]"},
                      {{},
                       {kRows, kWeights, i64({0}, {})},
                       "offsets i64[0] needs one entry more than there are segments"}},
    .index_errors = {{{},
                      {kRows, kWeights, i64({4}, {0, 2, 1, 3})},
                      "offsets[2] = 1 is less than offsets[1] = 2"},
                     {{},
                      {kRows, kWeights, i32({4}, {0, 2, 2, 4})},
                      "offsets[3] = 4 points past the 3 entries of a"}},
});

const bool kBackwardRegistered = register_spec<GroupedMatrixMulBackwardWeight>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = cases(backward),
    .generate = [](Generator& random) { return backward(random_sizes(random)); },
    .answers = {{"an empty group",
                 {},
                 {filled({3, 1}, 1), kRows, kOffsets},
                 {f32({3, 1, 1}, {3, 0, 3}), f32({3, 1}, {2, 0, 1})},
                 {.grad_bias = LayoutHint{}}}},
    .layout_errors = {{{}, {zeros({2, 1}), kRows, kOffsets}, "grad_dst f32[2,1] must be f32[3,1]"}},
    .index_errors = {{{}, {kRows, kRows, i64({2}, {-1, 3})}, "offsets[0] = -1 is negative"}},
    .gradients = {{"every input", gradient}},
});

}  // namespace
}  // namespace tenon::test::grouped_matrix_mul
