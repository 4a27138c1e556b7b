#include <cmath>

#include "specs/rows.h"

namespace tenon::test::cross_entropy {
namespace {

using Reduced = LossReduction;

enum Option : unsigned { kGradient = 1, kScaled = 2, kWeighted = 4, kSoft = 8 };

const HintsOf<CrossEntropy> kWithGradient = {.grad_logits = LayoutHint{}};

CrossEntropyBackward backward_of(const CrossEntropy& op) {
  return {op.axis, op.ignore_index, op.label_smoothing, op.reduction};
}

/// After the first, a fifth are ignored.
Input labels(const Shape& shape, int64_t classes, int64_t ignored) {
  return Input([=](DType /*of the data*/, Generator& random) {
    HostTensor tensor(shape, random.chance(0.5) ? DType::i32 : DType::i64);
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      const bool skip = classes == 0 || (i > 0 && random.chance(0.2));
      tensor.set(i, static_cast<double>(skip ? ignored : random.between(0, classes - 1)));
    }
    return tensor;
  });
}

/// Few classes get close logits: the loss of a confident line is a difference that cancels. That of
/// a single class is all cancellation if it is smoothed.
Case<CrossEntropy> score(CrossEntropy param, const Shape& shape, unsigned options,
                         const DTypes& dtypes = {}) {
  const int axis = param.axis < 0 ? param.axis + shape.size() : param.axis;
  const int64_t classes = shape[axis];
  const Shape lines = shape.without(axis);
  if (classes == 1) param.label_smoothing = 0;
  const bool each = param.reduction == Reduced::none;
  Case<CrossEntropy> made{
      to_string(param) + " of " + to_string(shape) + ", options " + std::to_string(options),
      param,
      {data(shape, classes < 32 ? uniform(-0.75, 0.75) : uniform(-6, 3)),
       labels(lines, classes, param.ignore_index)},
      dtypes,
      rounded_once(1, 100 + classes + (each ? 0 : count_of(lines)))};
  if ((options & kWeighted) != 0) made.inputs.weight = widened(data({classes}, uniform(0.5, 2)));
  if ((options & kSoft) != 0) made.inputs.labels = data(shape, uniform(0.25, 1));
  if ((options & kGradient) != 0) made.hints = kWithGradient;
  if ((options & kScaled) != 0)
    made.inputs.grad_loss = widened(data(each ? lines : Shape(), uniform(1, 100)));
  return made;
}

Case<CrossEntropyBackward> backward(const Case<CrossEntropy>& forward) {
  const auto& [logits, classes, grad_loss, weight] = forward.inputs;
  return {forward.name,
          backward_of(forward.param),
          {grad_loss.value(), logits, classes, weight},
          forward.dtypes,
          forward.tolerance};
}

std::vector<Case<CrossEntropy>> cases(unsigned always) {
  std::vector<Case<CrossEntropy>> all;
  for (const auto& [shape, dtypes] : rows_of_each_size()) {
    const auto turn = static_cast<unsigned>(all.size());
    const CrossEntropy param{-1, -100, turn % 2 == 0 ? 0 : 0.125, static_cast<Reduced>(turn % 3)};
    all.push_back(score(param, shape, always | kGradient | (turn & kScaled), dtypes));
  }
  for (const Reduced reduction : {Reduced::mean, Reduced::sum, Reduced::none}) {
    all.push_back(score({-1, 2, 0.125, reduction}, {9, 131}, always));
    all.push_back(score({0, -100, 0, reduction}, {19}, always | kGradient));
    all.push_back(score({1, 255, 0.125, reduction}, {2, 21, 5, 7}, kGradient | kScaled));
    all.push_back(score({1, 255, 0, reduction}, {0, 21, 5}, always | kGradient));
  }
  for (const Shape& shape : {Shape{5, 37}, {2, 19, 35}, {2, 0}, {1, 9000}}) {
    const auto reduction = static_cast<Reduced>(all.size() % 3);
    const DTypes dtypes = shape[1] > 1000 ? DTypes{DType::f32} : DTypes{};
    for (const double smoothing : {0.0, 0.125})
      all.push_back(
          score({1, -100, smoothing, reduction}, shape, kGradient | kScaled | kWeighted, dtypes));
    // A broadcast would make the gradient of soft labels all cancellation, so its law tests that.
    if (always == 0)
      all.push_back(score({1, -100, 0.125, reduction}, shape, kSoft | kWeighted, dtypes));
  }
  all.push_back(score({}, {2, 20001}, always, {DType::bf16}));
  all.push_back(score({1}, {2, 3, 5000}, always | kGradient, {DType::f32}));
  // Fully smoothed, the gradient of equal logits is all cancellation, so only the loss is checked.
  if (always == 0) all.push_back(score({0, -100, 1}, {700, 3}, 0, {DType::f32}));
  all.push_back(score({0, -100, 0.875}, {700, 3}, always | kGradient, {DType::f32}));
  for (const double smoothing : {0.0, 0.125}) {
    all.push_back(score({-1, -100, smoothing, Reduced::none}, {19, 37}, always | kGradient));
    all.back().name += " on specials";
    all.back().inputs.logits = sprinkled(all.back().inputs.logits, {kNaN, -kInf, -kInf, -kInf});
    all.push_back(score({-1, -100, smoothing}, {19, 37}, always | kGradient));
    all.back().name += " far from zero";
    all.back().inputs.logits = data({19, 37}, uniform(29990, 30000));
  }
  return all;
}

std::vector<Case<CrossEntropyBackward>> backward_cases() {
  std::vector<Case<CrossEntropyBackward>> all;
  for (const Case<CrossEntropy>& forward : cases(kScaled)) all.push_back(backward(forward));
  return all;
}

Case<CrossEntropy> generate(Generator& random, unsigned always) {
  const Shape shape = random_shape(random, 1, 4);
  const CrossEntropy param{random_axis(random, shape), random.chance(0.5) ? -100 : 1,
                           random.chance(0.5) ? 0 : 0.25,
                           static_cast<Reduced>(random.between(0, 2))};
  const auto options = static_cast<unsigned>(random.between(0, 7));
  return score(
      param, shape,
      always | (always == 0 && random.chance(0.2) ? kSoft | (options & kWeighted) : options));
}

std::vector<Answer<CrossEntropy>> answers() {
  const HostTensor flat = zeros({2, 3});
  return {
      {"nothing to average", {}, {flat, i64({2}, {-100, -100})}, {zeros({}), flat}, kWithGradient},
      {"class weights divide the mean",
       {},
       {zeros({2, 2}), i64({2}, {0, 1}), {}, f32({2}, {1, 3})},
       {precisely({}, {std::log(2)}), f32({2, 2}, {-0.125, 0.125, 0.375, -0.375})},
       kWithGradient},
      {"soft labels beside a masked logit",
       {},
       {f32({3}, {30000, 30000, -kInf}), f32({3}, {0.25, 0.75, 0})},
       {precisely({}, {std::log(2)}), f32({3}, {0.25, -0.25, 0})},
       kWithGradient},
      {"an ignored label",
       {-1, 255, 0, Reduced::none},
       {flat, i64({2}, {255, 1})},
       {precisely({2}, {0, std::log(3)})}},
      {"NaN in an ignored line",
       {},
       {f32({2, 2}, {kNaN, kInf, 0, 0}), i32({2}, {-100, 1})},
       {precisely({}, {std::log(2)}), f32({2, 2}, {0, 0, 0.5, -0.5})},
       kWithGradient},
      {"masked and large logits",
       {},
       {f32({4}, {-kInf, 1000, 1000, -1000}), i64({}, {3})},
       {precisely({}, {2000 + std::log(2)}), f32({4}, {0, 0.5, 0.5, -1})},
       kWithGradient},
      {"16-bit accumulation",
       {.reduction = Reduced::sum},
       {zeros({5000, 2}, DType::f16), zeros({5000}, DType::i32)},
       {precisely({}, {5000 * std::log(2)})},
       {},
       rounded_once(1, 5000)},
      {"a loss scale beyond f16",
       {},
       {zeros({2}, DType::f16), i64({}, {1}), f32({}, {65536})},
       {precisely({}, {std::log(2)}), f32({2}, {32768, -32768})},
       kWithGradient},
      {"smoothed and scaled in PyTorch",
       {.label_smoothing = 0.25},
       {wave({3, 3}), i64({3}, {2, -100, 0}), f32({}, {8})},
       {precisely({}, {1.03481405}),
        precisely({3, 3}, {0.117543485, 2.26128361, -2.3788271, 0, 0, 0, -0.67236951, 0.645580551,
                           0.0267889593})},
       kWithGradient}};
}

void gradient(const Handle& handle, Generator& random) {
  for (const Reduced reduction : {Reduced::mean, Reduced::sum, Reduced::none}) {
    const CrossEntropy param{1, -100, random.chance(0.5) ? 0 : 0.2, reduction};
    HostTensor logits = sample({2, 4, 3}, random);
    const HostTensor classes = random.chance(0.5)
                                   ? labels({2, 3}, 4, -100)(DType::f64, random)
                                   : uniform(0, 1).make(logits.shape(), DType::f64, random);
    const auto weight = random.chance(0.5)
                            ? std::optional(uniform(0.5, 2).make({4}, DType::f64, random))
                            : std::nullopt;
    const auto loss = [&] { return run(handle, param, {logits, classes, {}, weight}).loss; };
    const auto alone = [&](const HostTensor& grad) {
      return run(handle, backward_of(param), {grad, logits, classes, weight}).grad_logits;
    };
    const auto fused = [&](const HostTensor& grad) {
      return run(handle, param, {logits, classes, grad, weight}, kWithGradient).grad_logits.value();
    };
    check_gradient_by(logits, loss, alone, random);
    check_gradient_by(logits, loss, fused, random);
  }
}

/// The checker throws the IndexError only once the outputs agree with the reference's.
void bad_label_with_gradient(const Handle& handle, Generator& random) {
  HostTensor classes = zeros({5}, DType::i64);
  classes.set(random.between(0, 4), random.chance(0.5) ? 37 : -1);
  Checker<CrossEntropy> checker(handle);
  checker.set_hints(kWithGradient).set_tolerance(rounded_once(12)).set_contract(false);
  try {
    checker.exec({uniform(-1, 1).make({5, 37}, DType::f32, random), classes});
  } catch (const IndexError&) {
    return;
  }
  throw CheckFailure("a bad label raised no IndexError");
}

HostTensor late_bad_label() {
  HostTensor tensor = zeros({5000}, DType::i32);
  tensor.set(4001, 2);
  tensor.set(4999, -7);
  return tensor;
}

const bool kRegistered = register_spec<CrossEntropy>({
    .dtypes = kFloats,
    .tolerance = rounded_once(10),
    .cases = cases(0),
    .generate = [](Generator& random) { return generate(random, 0); },
    .answers = answers(),
    .layout_errors =
        {{{2}, {zeros({2, 3}), i64({2}, {0, 0})}, "axis 2 is out of range for logits f32[2,3]"},
         {{}, {zeros({2, 3}), zeros({2})}, "labels f32[2] must be i32[2] or i64[2]"},
         {{}, {zeros({3}, DType::i32), i64({}, {0})}, "logits i32[3] must be a float"},
         {{.label_smoothing = 2},
          {zeros({3}), i64({}, {0})},
          "label_smoothing = 2 must be from 0 to 1"},
         {{}, {zeros({3}), i64({}, {0}), zeros({1})}, "grad_loss f32[1] must be f32[] or f64[]"}},
    .index_errors =
        {{{}, {wave({2, 3}), i64({2}, {0, 3})}, "labels[1] = 3 is out of range for 3 classes"},
         {{}, {wave({2, 3}), i32({2}, {-1, 5})}, "labels[0] = -1 is out of range for 3 classes"},
         {{},
          {wave({3}), i64({}, {int64_t{1} << 32})},
          "labels = 4294967296 is out of range for 3 classes"},
         {{}, {zeros({2, 0}), i64({2}, {-100, 0})}, "labels[1] = 0 is out of range for 0 classes"},
         {{.reduction = Reduced::none},
          {zeros({5000, 2}), late_bad_label()},
          "labels[4001] = 2 is out of range for 2 classes"}},
    .laws = {{"a bad label, with the gradient", bad_label_with_gradient}},
});

const bool kBackwardRegistered = register_spec<CrossEntropyBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(10),
    .cases = backward_cases(),
    .generate = [](Generator& random) { return backward(generate(random, kScaled)); },
    .answers = {{"nothing to average",
                 {},
                 {f32({}, {1}), zeros({2, 3}), i64({2}, {-100, -100})},
                 {zeros({2, 3})}},
                {"a weight for each line",
                 {.reduction = Reduced::none},
                 {f32({2}, {2, -4}), zeros({2, 2}), i64({2}, {0, 1})},
                 {f32({2, 2}, {-1, 1, -2, 2})}}},
    .layout_errors = {{{.reduction = Reduced::none},
                       {zeros({}), zeros({2, 3}), i64({2}, {0, 0})},
                       "grad_loss f32[] must be f32[2] or f64[2]"}},
    .index_errors = {{{},
                      {f32({}, {1}), wave({2, 3}), i64({2}, {0, 3})},
                      "labels[1] = 3 is out of range for 3 classes"}},
    .gradients = {{"logits, alone and with the loss", gradient}},
});

}  // namespace
}  // namespace tenon::test::cross_entropy
