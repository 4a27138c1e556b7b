#include <cmath>

#include "drivers/floats.h"

namespace tenon::test::optimizer {
namespace {

using Shapes = std::vector<Shape>;

enum Option : unsigned {
  kScaled = 1,         ///< With `loss_scale`, `clip`, and a `skip` that is false.
  kSkipped = 2,        ///< With a `skip` that is true, and NaN for gradients.
  kMasterWeights = 4,  ///< f32 weights beside 16-bit gradients.
  kMixed = 8,          ///< Every second item is all f32.
  kUncounted = 16,     ///< Without `new_step`.
  kNarrowState = 32,   ///< The state has the dtype under test.
};

/// Four or five operations in f32. The reference rounds `copies` itself, so those may be a ULP off.
constexpr Tolerance kTolerance{.ulps = 1, .terms = 16};

HostTensor flag(bool value) { return filled({}, value ? 1 : 0, DType::boolean); }

/// Only large matrices mix signs.
Input values(const Shape& shape, size_t item, double lowest, double highest) {
  if (shape.size() > 1 && count_of(shape) >= 256) return data(shape, uniform(-highest, highest));
  return data(shape, item % 2 == 0 ? uniform(lowest, highest) : uniform(-highest, -lowest));
}

template <class Op>
Case<Op> update(const Op& param, const Shapes& shapes, unsigned options = 0,
                const DTypes& dtypes = {}, int64_t step = 9) {
  Case<Op> made{to_string(param) + " of " + std::to_string(shapes.size()) + " tensors from " +
                    (shapes.empty() ? "none" : to_string(shapes[0])) + ", options " +
                    std::to_string(options),
                param,
                {},
                dtypes};
  InputsOf<Op, Input>& in = made.inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const bool wide = (options & kMixed) != 0 && i % 2 == 1;
    const Input weights = values(shapes[i], i, 1, 2);
    const Input grads = (options & kSkipped) != 0 ? data(shapes[i], uniform(kNaN, kNaN))
                                                  : values(shapes[i], i, 0.25, 1);
    in.weights.push_back(wide || (options & kMasterWeights) != 0 ? widened(weights) : weights);
    in.grads.push_back(wide ? widened(grads) : grads);
    const auto state = [&](const Input& input) {
      return (options & kNarrowState) != 0 ? input : widened(input);
    };
    in.momenta.push_back(state(values(shapes[i], i, 0.25, 1)));
    if constexpr (!std::is_same_v<Op, Sgd>) {
      in.variances.push_back(state(data(shapes[i], uniform(0.25, 1))));
    }
  }
  in.learning_rate = f32({}, {0.1});
  if ((options & kScaled) != 0) {
    in.loss_scale = f32({}, {3});
    in.clip = precisely({}, {0.75});
  }
  if ((options & (kScaled | kSkipped)) != 0) in.skip = flag((options & kSkipped) != 0);
  if constexpr (!std::is_same_v<Op, Sgd>) {
    in.step = i64({}, {step});
    if ((options & kUncounted) == 0) made.hints.new_step = LayoutHint{};
  } else if (param.momentum == 0) {
    in.momenta.clear();
  }
  return made;
}

template <class Op>
std::vector<Case<Op>> cases(const Op& usual, const Op& other) {
  const Shapes model = {{7, 151}, {}, {0, 3}, {64}, {4, 3, 3, 3}, {1}, {19}};
  Shapes many;
  for (int64_t i = 0; i < 75; ++i) many.push_back({i * 7 % 23});
  Op copying = usual;
  copying.copy_dtype = DType::bf16;
  Op copying_f16 = other;
  copying_f16.copy_dtype = DType::f16;
  return {update(Op{}, model, 0, {}, 0),
          update(usual, {}),
          update(usual, model, kUncounted),
          update(other, model, kScaled | kMixed, {}, int64_t{1} << 40),
          update(copying, model, kScaled | kMasterWeights),
          update(copying_f16, model, kMixed),
          update(copying, model, kSkipped | kMasterWeights),
          update(usual, model, kSkipped),
          update(copying, many, kScaled | kMixed, {DType::f16, DType::f32}),
          update(copying, {{5}, {257, 261}, {4104}}, kMasterWeights, {DType::bf16})};
}

template <class Op>
std::vector<Case<Op>> adam_cases() {
  std::vector<Case<Op>> all = cases<Op>({0.9, 0.95, 1e-8, 0.1}, {0, 0.5, 0.01, 0});
  for (const bool dithers : {false, true}) {
    all.push_back(update(Op{.stochastic_rounding = dithers}, {{7}, {33, 1001}, {2, 19}},
                         kNarrowState, {DType::bf16}));
  }
  all.push_back(update(Op{.copy_dtype = DType::f16, .stochastic_rounding = true}, {{7}, {2, 300}},
                       kNarrowState | kMasterWeights, {DType::bf16}));
  return all;
}

/// Each update is a twentieth of the gap between two values of bf16, and so is lost when it rounds
/// to nearest. Of 4096 draws, the share that round down has a standard deviation of 0.0034.
void rounds_without_bias(const Handle& handle, Generator& random) {
  const std::vector<HostTensor> ones = {filled({4096}, 1, DType::bf16)};
  const std::vector<HostTensor> none = {zeros({4096}, DType::bf16)};
  constexpr double kGap = 0x1p-8;
  const auto step = [&](const Handle& on, bool dithers, uint64_t seed, int64_t number) {
    const AdamW param{.beta1 = 0,
                      .beta2 = 1 - kGap / 20,
                      .weight_decay = 1,
                      .stochastic_rounding = dithers,
                      .seed = seed};
    return run(on, param, {ones, none, none, ones, f32({}, {kGap / 20}), i64({}, {number})});
  };
  const uint64_t seed = random.bits();
  const auto got = step(handle, true, seed, 5);
  for (const HostTensor& values : {got.new_weights[0], got.new_variances[0]})
    expect_that(std::abs((1 - dot(values, ones[0]) / 4096) / kGap - 0.05) < 0.02,
                "a twentieth of the values have moved");
  expect_that(step(handle, false, seed, 5).new_weights == ones,
              "rounding to nearest loses the update");
  expect_that(step(handle, true, seed, 6).new_weights != got.new_weights, "each step draws afresh");
  expect_that(step(Handle::naive(), true, seed, 5).new_weights == got.new_weights,
              "it draws as the reference does");
}

template <class Op>
Case<Op> generate(Op param, Generator& random) {
  param.weight_decay = random.chance(0.5) ? 0.1 : 0;
  if (random.chance(0.4)) param.copy_dtype = one_of(random, kHalves);
  Shapes shapes(random.between(1, 4));
  for (Shape& shape : shapes) shape = random_shape(random, 0, 3);
  const auto options = static_cast<unsigned>(random.bits() & (random.chance(0.7) ? 29 : 31));
  return update(param, shapes, options, {}, random.between(0, 2000));
}

Case<Sgd> generate_sgd(Generator& random) {
  return generate(Sgd{.momentum = random.chance(0.7) ? 0.9 : 0, .nesterov = random.chance(0.5)},
                  random);
}

/// Scaled f16 gradients of norm 5 are clipped to norm 1. Then one overflows.
void mixed_precision(const Handle& handle, Generator& random) {
  const HostTensor scale = f32({}, {1024});
  const HostTensor rate = f32({}, {0.5});
  const std::vector<HostTensor> weights = {wave({9}), wave({16}, 1)};
  const std::vector<HostTensor> state = {zeros({9}), zeros({16})};
  std::vector<HostTensor> grads = {filled({9}, 1024, DType::f16), filled({16}, -1024, DType::f16)};
  for (const bool overflows : {false, true}) {
    if (overflows) grads[1].set(random.between(0, 15), random.chance(0.5) ? kInf : kNaN);
    const auto [norm, clip, skip] = run(handle, GradNorm{1}, {grads, scale});
    const auto sgd =
        run(handle, Sgd{.momentum = 0.9}, {weights, grads, state, rate, scale, clip, skip});
    const auto adam = run(handle, AdamW{.copy_dtype = DType::f16},
                          {weights, grads, state, state, rate, i64({}, {7}), scale, clip, skip},
                          {.new_step = LayoutHint{}});
    expect_same("new_step", adam.new_step.value(), i64({}, {overflows ? 7 : 8}));
    expect_same("copies", adam.copies[1], adam.new_weights[1].cast(DType::f16));
    if (overflows) {
      expect_that(sgd.new_weights == weights && sgd.new_momenta == state &&
                      adam.new_weights == weights && adam.new_momenta == state &&
                      adam.new_variances == state,
                  "a skipped step changes nothing");
    } else {
      const double used = 1 / (5 + 1e-6);
      expect_same("Sgd's momenta", sgd.new_momenta[0], filled({9}, used), relative(4));
      expect_same("AdamW's momenta", adam.new_momenta[1], filled({16}, -used / 10), relative(4));
    }
  }
}

/// Long lists have their overlaps found in another way than short ones.
void refuses_overlaps(const Handle& handle, Generator& random) {
  const int64_t items = random.chance(0.5) ? 4 : 20;
  const Buffer memory(handle, sizeof(float) * (12 * items + 1));
  const TensorND all = memory.tensor({{12 * items + 1}, DType::f32});
  const auto piece = [&](int64_t begin) { return all.slice(0, begin, begin + 4); };
  std::vector<ConstTensorND> weights;
  std::vector<ConstTensorND> grads;
  std::vector<TensorND> results;
  for (int64_t i = 0; i < items; ++i) {
    weights.emplace_back(piece(12 * i));
    grads.emplace_back(piece(12 * i + 4));
    results.push_back(piece(12 * i + 8));
  }
  const TensorND rate = all.slice(0, 12 * items, 12 * items + 1).reshape({});
  const auto refuses = [&](const TensorND& second, const std::string& message) {
    results[1] = second;
    expect_refusal("Sgd: " + message, [&] {
      handle.create_operator<Sgd>({}).exec({weights, grads, {}, rate}, {results});
    });
  };
  refuses(piece(8), "new_weights[1] f32[4] overlaps new_weights[0] f32[4]");
  const std::string advice =
      "; in place, it may only be weights[1] itself, with the same pointer, dtype, shape and "
      "strides";
  refuses(piece(16), "new_weights[1] f32[4] overlaps grads[1] f32[4]" + advice);
  refuses(piece(24), "new_weights[1] f32[4] overlaps weights[2] f32[4]" + advice);
  refuses(piece(21), "new_weights[1] f32[4] overlaps weights[2] f32[4]" + advice);
}

const HostTensor kRate = f32({}, {0.125});

std::vector<Refusal<Sgd>> sgd_refusals() {
  const HostTensor x = zeros({2});
  const HostTensor half = zeros({2}, DType::f16);
  const HostTensor wide = zeros({2}, DType::f64);
  return {
      {{-1}, {{x}, {x}, {x}, kRate}, "momentum = -1 must be finite and at least 0"},
      {{0, -1}, {{x}, {x}, {}, kRate}, "weight_decay = -1 must be finite and at least 0"},
      {{.copy_dtype = DType::f32}, {{x}, {x}, {}, kRate}, "copy_dtype = f32 must be f16 or bf16"},
      {{}, {{x, x}, {x}, {}, kRate}, "grads must hold 2 tensors, as weights does, not 1"},
      {{0.9}, {{x}, {x}, {}, kRate}, "momenta must hold 1 tensors, as weights does, not 0"},
      {{},
       {{x}, {zeros({3})}, {}, kRate},
       "grads[0] f32[3] must have the shape of weights[0] f32[2]"},
      {{},
       {{x}, {wide}, {}, kRate},
       "grads[0] f64[2] must be f16, bf16 or f32 beside weights[0] f32[2]"},
      {{0.9},
       {{half}, {half}, {half}, kRate},
       "momenta[0] f16[2] must be f32 beside weights[0] f16[2]"},
      {{},
       {{x, wide}, {x, wide}, {}, kRate},
       "weights[1] f64[2] cannot go with weights[0] f32[2]: all are f64, or none"},
      {{}, {{x}, {x}, {}, x}, "learning_rate f32[2] must be f32[] or f64[]"},
      {{}, {{x}, {x}, {}, kRate, {}, {}, kRate}, "skip f32[] must be boolean[]"}};
}

std::vector<Answer<Sgd>> sgd_answers() {
  const HostTensor w = f32({2}, {1, -2});
  const HostTensor g = f32({2}, {4, -8});
  const HostTensor m = f32({2}, {2, -1});
  const HostTensor new_m = f32({2}, {5.25, -9});
  return {{"plain", {}, {{w}, {g}, {}, kRate}, {{f32({2}, {0.5, -1})}}},
          {"momentum and decay",
           {0.5, 0.25},
           {{w}, {g}, {m}, kRate},
           {{f32({2}, {0.34375, -0.875})}, {new_m}}},
          {"Nesterov",
           {0.5, 0.25, true},
           {{w}, {g}, {m}, kRate},
           {{f32({2}, {0.140625, -0.375})}, {new_m}}},
          {"unscaled and clipped",
           {},
           {{w}, {g}, {}, kRate, f32({}, {4}), f32({}, {0.5})},
           {{f32({2}, {0.9375, -1.875})}}}};
}

std::vector<Answer<AdamW>> adamw_answers() {
  const HostTensor small({2}, DType::f16, {0, 0.001});
  const double g = small.get(1);
  return {{"half-precision state",
           {.weight_decay = 0},
           {{filled({2}, 1, DType::f16)}, {small}, {zeros({2})}, {zeros({2})}, kRate, i64({}, {0})},
           {{f32({2}, {1, 0.875})},
            {precisely({2}, {0, 0.1 * g})},
            {precisely({2}, {0, 0.001 * g * g})}}},
          {"the third step in PyTorch",
           {.eps = 0.01, .weight_decay = 0.1},
           {{wave({4}, 1)},
            {wave({4}, 2)},
            {wave({4}, 4)},
            {f32({4}, {0.5, 0.001, 0, 2})},
            kRate,
            i64({}, {2})},
           {{precisely({4}, {-0.50088975, 1.46474048, -1.21953477, -0.739732186})},
            {precisely({4}, {0.2, -0.525, 0.95, -0.05})},
            {precisely({4}, {0.4995625, 0.00324900005, 0.00025, 1.99825})},
            i64({}, {3})},
           {.new_step = LayoutHint{}}}};
}

std::vector<Refusal<AdamW>> adamw_refusals() {
  const HostTensor x = zeros({2});
  const InputsOf<AdamW, HostTensor> in = {{x}, {x}, {x}, {x}, kRate, i64({}, {0})};
  return {{{1}, in, "beta1 = 1 must be at least 0 and less than 1"},
          {{0.9, -0.5}, in, "beta2 = -0.5 must be at least 0 and less than 1"},
          {{.eps = -1}, in, "eps = -1 must be finite and at least 0"},
          {{}, {{x}, {x}, {x}, {x}, kRate, kRate}, "step f32[] must be i64[]"},
          {{},
           {{x}, {x}, {x}, {}, kRate, in.step},
           "variances must hold 1 tensors, as weights does, not 0"}};
}

const bool kSgdRegistered = register_spec<Sgd>({
    .dtypes = kFloats,
    .tolerance = kTolerance,
    .cases = cases<Sgd>({0.9, 0.01}, {0.5, 0, true}),
    .generate = generate_sgd,
    .answers = sgd_answers(),
    .layout_errors = sgd_refusals(),
    .laws = {{"outputs that overlap", refuses_overlaps}},
});

const bool kAdamWRegistered = register_spec<AdamW>({
    .dtypes = kFloats,
    .tolerance = kTolerance,
    .cases = adam_cases<AdamW>(),
    .generate = [](Generator& random) { return generate(AdamW{}, random); },
    .answers = adamw_answers(),
    .layout_errors = adamw_refusals(),
    .laws = {{"mixed precision", mixed_precision}, {"stochastic rounding", rounds_without_bias}},
});

const HostTensor kNoState = zeros({2});

const bool kLambRegistered = register_spec<Lamb>({
    .dtypes = kFloats,
    .tolerance = kTolerance,
    .cases = adam_cases<Lamb>(),
    .generate = [](Generator& random) { return generate(Lamb{}, random); },
    .answers = {{"the step has the size of the weights, unless they are 0",
                 {.beta1 = 0, .beta2 = 0, .weight_decay = 0},
                 {{f32({2}, {3, 4}), kNoState},
                  {f32({2}, {0, 7}), f32({2}, {0, 7})},
                  {kNoState, kNoState},
                  {kNoState, kNoState},
                  kRate,
                  i64({}, {0})},
                 {{f32({2}, {3, 3.375}), f32({2}, {0, -0.125})},
                  {f32({2}, {0, 7}), f32({2}, {0, 7})},
                  {f32({2}, {0, 49}), f32({2}, {0, 49})}}}},
    .layout_errors =
        {{{},
          {{kNoState}, {kNoState}, {zeros({2}, DType::f16)}, {kNoState}, kRate, i64({}, {0})},
          "momenta[0] f16[2] must be bf16 or f32 beside weights[0] f32[2]"}},
});

}  // namespace
}  // namespace tenon::test::optimizer
