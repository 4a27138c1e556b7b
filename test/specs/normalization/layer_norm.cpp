#include <cmath>

#include "specs/normalization/norms.h"
#include "specs/rows.h"

namespace tenon::test::layer_norm {
namespace {

using namespace norms;

template <class Op>
Case<Op> make(int axis, const Shape& shape, unsigned options, const DTypes& dtypes = {}) {
  const int first = axis < 0 ? axis + shape.size() : axis;
  const Shape row(shape.from(first));
  if constexpr (Op::signature.outputs.contains("dst")) {
    Case<Op> made = forward_case(Op{axis}, shape, row, count_of(row), options, dtypes);
    if (has(options, kResidual) && has(options, kSum)) made.hints.sum = LayoutHint{};
    return made;
  } else {
    Shape statistics = shape;
    std::fill(statistics.begin() + first, statistics.end(), 1);
    Case<Op> made = backward_case(Op{axis}, shape, row, statistics, options, dtypes);
    // With the sign of what it is added to, in a constant row.
    const Rng rng = std::is_same_v<Op, LayerNormBackward> ? uniform(-1, 0) : uniform(0, 0.25);
    if (has(options, kResidual)) made.inputs.grad_sum = data(shape, rng);
    return made;
  }
}

/// The sum, and what goes with it, is f32 beside 16-bit data.
template <class Op>
Case<Op> with_wide_sum(const Shape& shape, const DTypes& dtypes) {
  Case<Op> made = make<Op>(-1, shape, kAll & ~kWide, dtypes);
  made.name += ", with a wide sum";
  if constexpr (Op::signature.outputs.contains("dst")) {
    made.inputs.residual = widened(made.inputs.residual.value());
  } else {
    made.inputs.src = widened(made.inputs.src);
    made.inputs.grad_sum = widened(made.inputs.grad_sum.value());
  }
  return made;
}

template <class Op>
std::vector<Case<Op>> cases() {
  std::vector<Case<Op>> all = {with_wide_sum<Op>({5, 37}, kHalves),
                               with_wide_sum<Op>({1, 20000}, {DType::bf16})};
  for (const auto& [shape, dtypes] : rows_of_each_size()) {
    all.push_back(make<Op>(-1, shape, options_in_turn(all.size()), dtypes));
  }
  for (const unsigned options : {0U, 1U * kWeight, 1U * kBias, kBias | kWide | kSum, 1U * kAll}) {
    all.push_back(make<Op>(1, {7, 3, 24}, options));
  }
  all.push_back(make<Op>(0, {5, 7}, kAll));
  all.push_back(make<Op>(1, {0, 8}, kWeight | kBias));
  all.push_back(make<Op>(1, {2, 20000}, kAll, {DType::f16}));
  all.push_back(make<Op>(1, {70, 768}, kAll, {DType::bf16}));
  if constexpr (Op::signature.outputs.contains("dst")) {
    for (const Shape& shape : {Shape{9, 37}, Shape{3, 768}, Shape{2, 5001}}) {
      add_hard_data(make<Op>(1, shape, kWeight), shape, all);
    }
  } else {
    all.push_back(make<Op>(1, {300, 24}, 0, kHalves));
    all.back().hints.grad_weight = all.back().hints.grad_bias = LayoutHint{DType::f32};
  }
  return all;
}

template <class Op>
Case<Op> generate(Generator& random) {
  const Shape shape = random_shape(random, 1, 4);
  const int axis = random_axis(random, shape);
  return make<Op>(axis, shape, static_cast<unsigned>(random.between(0, kAll)));
}

/// dst and `sum` both have a gradient. The forward call is differentiated for the two added up.
template <class Forward, class Backward>
void gradient(const Handle& handle, Generator& random) {
  const int axis = random.chance(0.5) ? 1 : 2;
  const Shape shape = {2, 2, 4};
  const Shape row(shape.from(axis));
  InputsOf<Forward, HostTensor> in{sample(shape, random), sample(row, random), sample(row, random),
                                   sample(shape, random)};
  const auto forward = [&] { return run(handle, Forward{axis}, in, {.sum = LayoutHint{}}); };
  const auto both = [&] {
    auto out = forward();
    for (int64_t i = 0; i < out.dst.numel(); ++i)
      out.dst.set(i, out.dst.get(i) + out.sum.value().get(i));
    return out.dst;
  };
  const auto backward = [&](const HostTensor& grad) {
    const auto out = forward();
    InputsOf<Backward, HostTensor> saved{.grad_dst = grad,
                                         .src = out.sum.value(),
                                         .rstd = out.rstd,
                                         .weight = in.weight,
                                         .grad_sum = grad};
    if constexpr (requires { out.mean; }) saved.mean = out.mean;
    return run(handle, Backward{axis}, saved,
               {.grad_weight = LayoutHint{}, .grad_bias = LayoutHint{}});
  };
  check_shared_gradients(in, both, backward, random);
  check_gradient_by(
      in.residual.value(), both, [&](const HostTensor& grad) { return backward(grad).grad_src; },
      random);
}

template <class Op>
std::vector<Refusal<Op>> forward_refusals() {
  const HostTensor x = zeros({2, 3}, DType::f16);
  return {{{2}, {x}, "axis 2 is out of range for src f16[2,3]"},
          {{-1, -1}, {x}, "eps = -1 must be finite and at least 0"},
          {{}, {zeros({3}, DType::i32)}, "src i32[3] must be a float"},
          {{}, {x, zeros({2})}, "weight f32[2] must be f16[3] or f32[3]"},
          {{}, {x, {}, zeros({3}, DType::bf16)}, "bias bf16[3] must be f16[3] or f32[3]"},
          {{}, {x, {}, {}, zeros({3})}, "residual f32[3] must be f16[2,3] or f32[2,3]"}};
}

void sum_needs_a_residual(const Handle& handle, Generator& /*random*/) {
  expect_refusal("LayerNorm: sum needs a residual",
                 [&] { run(handle, LayerNorm{}, {zeros({3})}, {.sum = LayoutHint{}}); });
}

// The inputs of the answers from PyTorch.
const HostTensor kSrc = wave({2, 4});
const HostTensor kGrad = wave({2, 4}, 5);
const HostTensor kScale = wave({4}, 1);
const HostTensor kShift = wave({4}, 2);
const HintsOf<LayerNormBackward> kBoth = {.grad_weight = LayoutHint{}, .grad_bias = LayoutHint{}};

std::vector<Answer<LayerNorm>> layer_answers() {
  const double rstd = 1 / std::sqrt(2.0 / 3 + 1e-5);
  const HostTensor of_constant = precisely({1}, {1 / std::sqrt(1e-5)});
  return {{"a cancelling variance",
           {},
           {f32({3}, {29999, 30000, 30001})},
           {precisely({3}, {-rstd, 0, rstd}), f32({1}, {30000}), precisely({1}, {rstd})}},
          {"a constant row",
           {},
           {filled({300}, 777.7)},
           {zeros({300}), f32({1}, {777.7}), of_constant}},
          {"a long constant row",
           {},
           {filled({20001}, 777.7)},
           {zeros({20001}), f32({1}, {777.7}), of_constant}},
          {"16-bit accumulation",
           {},
           {filled({5000}, 20, DType::f16)},
           {zeros({5000}), f32({1}, {20}), of_constant}},
          {"in PyTorch",
           {},
           {kSrc, kScale, kShift},
           {precisely({2, 4}, {0.406528542, 2.15652854, 0.368694292, -1.48479281, -0.34999872,
                               -0.2499776, 0.84999552, -0.35000192}),
            precisely({2, 1}, {0.5, 0.625}), precisely({2, 1}, {1.05044567, 1.59997952})}}};
}

std::vector<Answer<LayerNormBackward>> layer_backward_answers() {
  const HostTensor ones = filled({5000, 2}, 1, DType::f16);
  return {{"in PyTorch",
           {},
           {kGrad, kSrc, f32({2, 1}, {0.5, 0.625}), f32({2, 1}, {1.05044567, 1.59997952}), kScale},
           {precisely({2, 4}, {-0.207144513, -0.402973316, 0.46862617, 0.141491659, 0.587989581,
                               1.08400637, 0.665971227, -2.33796718}),
            precisely({4}, {-0.806526622, -1.6625935, -0.656528542, -0.021731249}),
            precisely({4}, {-0.25, 0.5, 1.25, 2})},
           kBoth},
          {"16-bit accumulation",
           {},
           {ones, ones, zeros({5000, 1}), filled({5000, 1}, 1)},
           {filled({5000, 2}, -1), filled({2}, 5000), filled({2}, 5000)},
           kBoth}};
}

const bool kLayerRegistered = register_spec<LayerNorm>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(4),
    .cases = cases<LayerNorm>(),
    .generate = generate<LayerNorm>,
    .answers = layer_answers(),
    .layout_errors = forward_refusals<LayerNorm>(),
    .laws = {{"sum needs a residual", sum_needs_a_residual}},
});

const bool kLayerBackwardRegistered = register_spec<LayerNormBackward>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(4),
    .cases = cases<LayerNormBackward>(),
    .generate = generate<LayerNormBackward>,
    .answers = layer_backward_answers(),
    .layout_errors =
        {{{}, {kScale, kSrc, zeros({2, 1}), zeros({2, 1})}, "grad_dst f32[4] must be f32[2,4]"},
         {{}, {kGrad, kSrc, zeros({2}), zeros({2, 1})}, "mean f32[2] must be f32[2,1]"},
         {{},
          {kGrad, kSrc, zeros({2, 1}), zeros({2, 1}), {}, {}, zeros({2})},
          "weight_addend f32[2] must be f32[4]"}},
    .gradients = {{"every input", gradient<LayerNorm, LayerNormBackward>}},
});

const bool kRmsRegistered = register_spec<RmsNorm>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(4),
    .cases = cases<RmsNorm>(),
    .generate = generate<RmsNorm>,
    .answers = {{"in PyTorch",
                 {},
                 {kSrc, kScale},
                 {precisely({2, 4}, {0.348741408, 1.16247136, 0, -1.22059493, -0.424261353,
                                     -0.353551128, 0.424261353, -0.424261353}),
                  precisely({2, 1}, {0.929977088, 1.13136361})}},
                {"a residual",
                 {-1, 0},
                 {f32({2}, {1, -3}), {}, {}, f32({2}, {1, 1})},
                 {f32({2}, {1, -1}), f32({1}, {0.5}), f32({2}, {2, -2})},
                 {.sum = LayoutHint{}}},
                {"16-bit accumulation",
                 {-1, 0},
                 {filled({5000}, 512, DType::f16)},
                 {filled({5000}, 1), f32({1}, {0x1p-9})}}},
    .layout_errors = forward_refusals<RmsNorm>(),
});

const bool kRmsBackwardRegistered = register_spec<RmsNormBackward>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(4),
    .cases = cases<RmsNormBackward>(),
    .generate = generate<RmsNormBackward>,
    .answers = {{"in PyTorch",
                 {},
                 {kGrad, kSrc, f32({2, 1}, {0.929977088, 1.13136361}), kScale},
                 {precisely({2, 4}, {-0.347954956, -0.427288102, 0.29061784, 0.0950375582,
                                     0.61093396, 1.35198031, 0.373345212, -1.36046633}),
                  precisely({4}, {-0.985133438, -0.747829447, 0, 1.39680813})},
                 {.grad_weight = LayoutHint{}}}},
    .layout_errors = {{{}, {kGrad, kSrc, zeros({2})}, "rstd f32[2] must be f32[2,1]"},
                      {{},
                       {kGrad, kSrc, zeros({2, 1}), {}, kScale},
                       "grad_sum f32[4] must be f32[2,4]"}},
    .gradients = {{"every input", gradient<RmsNorm, RmsNormBackward>}},
});

}  // namespace
}  // namespace tenon::test::layer_norm
