#include <cmath>
#include "drivers/floats.h"

namespace tenon::test::binary_cross_entropy {
namespace {

using Reduced = LossReduction;

const HintsOf<BinaryCrossEntropy> kWithGradient = {.grad_logits = LayoutHint{}};

/// The logits are high and the targets low, so that the gradient does not cancel.
Case<BinaryCrossEntropy> score(Reduced reduction, const Shape& shape,
                               const std::optional<Shape>& weight,
                               const std::optional<Shape>& pos_weight, const DTypes& dtypes = {}) {
  Case<BinaryCrossEntropy> made{
      to_string(reduction) + " of " + to_string(shape),
      {reduction},
      {data(shape, uniform(0, 9)), data(shape, uniform(0, 0.125))},
      dtypes,
      rounded_once(2, 16 + (reduction == Reduced::none ? 0 : count_of(shape)))};
  if (weight) made.inputs.weight = widened(data(*weight, uniform(0.5, 2)));
  if (pos_weight) made.inputs.pos_weight = data(*pos_weight, uniform(0.5, 2));
  made.inputs.grad_loss =
      widened(data(reduction == Reduced::none ? shape : Shape(), uniform(1, 100)));
  if (count_of(shape) % 3 != 1) made.hints = kWithGradient;
  return made;
}

Case<BinaryCrossEntropyBackward> backward(const Case<BinaryCrossEntropy>& forward) {
  const auto& [logits, targets, weight, pos_weight, grad_loss] = forward.inputs;
  return {forward.name,
          {forward.param.reduction},
          {grad_loss.value(), logits, targets, weight, pos_weight},
          forward.dtypes,
          forward.tolerance};
}

Case<BinaryCrossEntropy> generate(Generator& random) {
  const Shape shape = random_shape(random, 0, 3);
  const auto factor = [&]() -> std::optional<Shape> {
    Shape smaller(shape.from(static_cast<int>(random.between(0, shape.size()))));
    for (int64_t& extent : smaller) extent = random.chance(0.3) ? 1 : extent;
    return random.chance(0.5) ? std::optional(smaller) : std::nullopt;
  };
  const std::optional<Shape> weight = factor();
  return score(static_cast<Reduced>(random.between(0, 2)), shape, weight, factor());
}

const Case<BinaryCrossEntropy> kLarge =
    score(Reduced::mean, {999, 21}, Shape{999, 1}, Shape{21}, {DType::bf16, DType::f32});
const Case<BinaryCrossEntropy> kEach = score(Reduced::none, {3, 400}, Shape{3, 400}, Shape{});

void gradient(const Handle& handle, Generator& random) {
  const auto positive = [&](const Shape& shape) {
    return uniform(0, 1).make(shape, DType::f64, random);
  };
  for (const Reduced reduction : {Reduced::mean, Reduced::sum, Reduced::none}) {
    InputsOf<BinaryCrossEntropy, HostTensor> in{sample({2, 3}, random), positive({2, 3}),
                                                positive({2, 1}), positive({3})};
    check_gradient_by(
        in.logits, [&] { return run(handle, BinaryCrossEntropy{reduction}, in).loss; },
        [&](const HostTensor& grad) {
          return run(handle, BinaryCrossEntropyBackward{reduction},
                     {grad, in.logits, in.targets, in.weight, in.pos_weight})
              .grad_logits;
        },
        random);
  }
}

const bool kRegistered = register_spec<BinaryCrossEntropy>({
    .dtypes = kFloats,
    .tolerance = relative(4),
    .cases = {score(Reduced::mean, {0}, {}, {}), kLarge, kEach},
    .generate = generate,
    .answers = {{"confident and infinite logits",
                 {Reduced::none},
                 {f32({5}, {30, -1000, kInf, -kInf, kNaN}), f32({5}, {1, 1, 1, 1, 0})},
                 {precisely({5}, {std::exp(-30), 1000, 0, kInf, kNaN}),
                  precisely({5}, {-std::exp(-30), -1, 0, -1, kNaN})},
                 kWithGradient},
                {"weights",
                 {},
                 {zeros({2}), f32({2}, {1, 0}), f32({}, {2}), f32({}, {3})},
                 {precisely({}, {4 * std::log(2)}), f32({2}, {-1.5, 0.5})},
                 kWithGradient},
                {"nothing to average", {}, {zeros({0}), zeros({0})}, {zeros({})}}},
    .layout_errors = {{{}, {zeros({2}), i64({2}, {0, 1})}, "targets i64[2] must be f32[2]"},
                      {{},
                       {zeros({2}), zeros({2}), {}, zeros({3})},
                       "pos_weight f32[3] does not broadcast to [2]"}},
});

const bool kBackwardRegistered = register_spec<BinaryCrossEntropyBackward>({
    .dtypes = kFloats,
    .tolerance = relative(4),
    .cases = {backward(kLarge), backward(kEach)},
    .generate = [](Generator& random) { return backward(generate(random)); },
    .answers = {{"by hand", {}, {f32({}, {4}), zeros({2}), f32({2}, {1, 0})}, {f32({2}, {-1, 1})}}},
    .layout_errors = {{{Reduced::none},
                       {zeros({}), zeros({2}), zeros({2})},
                       "grad_loss f32[] must be f32[2] or f64[2]"}},
    .gradients = {{"logits", gradient}},
});

}  // namespace
}  // namespace tenon::test::binary_cross_entropy
