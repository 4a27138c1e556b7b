#include <cmath>

#include "drivers/floats.h"

namespace tenon::test::ctc_loss {
namespace {

using Reduced = LossReduction;

constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
const HintsOf<CtcLoss> kWithGradient = {{}, LayoutHint{}};
const HintsOf<CtcLoss> kWithAll = {{}, LayoutHint{}, LayoutHint{}};

struct Sizes {
  int64_t time, batch, classes, longest;
};

/// With `is_full`, all sequences have nearly the full lengths. The log-probabilities are low enough
/// that no loss is near 0.
Case<CtcLoss> transcription(const CtcLoss& param, Sizes n, const HintsOf<CtcLoss>& hints,
                            const DTypes& dtypes = {}, bool is_full = false) {
  const Shape shape = {n.time, n.batch, n.classes};
  const Shape of_loss = param.reduction == Reduced::none ? Shape{n.batch} : Shape();
  return {to_string(param) + " of " + to_string(shape) + " and " + std::to_string(n.longest),
          param,
          {data(shape, uniform(-5, -1.5)), indices({n.batch, n.longest}, 0, n.classes - 1),
           indices({n.batch}, is_full ? n.time - 1 : 0, n.time),
           indices({n.batch}, is_full ? n.longest : 0, n.longest),
           widened(data(of_loss, uniform(1, 2)))},
          dtypes,
          {},
          hints};
}

std::vector<Case<CtcLoss>> cases() {
  const CtcLoss each{0, Reduced::none}, softened{2, Reduced::mean, true, true};
  std::vector<Case<CtcLoss>> all = {
      transcription({}, {0, 2, 3, 2}, kWithAll),
      transcription({}, {4, 0, 3, 2}, kWithAll),
      transcription(each, {4, 2, 1, 0}, kWithAll),
      transcription(softened, {9, 3, 131, 4}, kWithGradient),
      transcription(each, {3, 300, 4, 2}, kWithGradient, {DType::f32}),
      transcription(each, {150, 2, 9, 40}, {}, {DType::bf16}, true)};
  // Pairs of states fill a vector, or a warp, or need one more.
  for (const int64_t longest : {15, 16, 31, 32}) {
    const DTypes dtypes = {longest % 2 == 0 ? DType::f32 : DType::f64};
    all.push_back(transcription(each, {50, 2, 12, longest}, kWithAll, dtypes, true));
  }
  Case<CtcLoss> masked = transcription(each, {12, 6, 5, 3}, kWithAll);
  masked.name = "masked and undefined";
  masked.inputs.log_probs = sprinkled(masked.inputs.log_probs, {-kInf, -kInf, -kInf, kInf, kNone});
  all.push_back(masked);
  return all;
}

Case<CtcLoss> generate(Generator& random) {
  const Sizes n{random.between(0, 14), random.between(1, 4), random.between(1, 9),
                random.between(0, 5)};
  const CtcLoss param{random.between(0, n.classes - 1),
                      one_of<Reduced>(random, {Reduced::mean, Reduced::sum, Reduced::none}),
                      random.chance(0.7), random.chance(0.3)};
  return transcription(param, n, one_of<HintsOf<CtcLoss>>(random, {{}, kWithGradient, kWithAll}));
}

/// Two classes that are always as likely, for each of `frames` sequences of these lengths.
InputsOf<CtcLoss, HostTensor> coins(const HostTensor& targets, const std::vector<int64_t>& frames,
                                    const std::vector<int64_t>& labels) {
  const int64_t batch = std::ssize(frames);
  return {filled({2, batch, 2}, std::log(0.5)), targets, HostTensor::of<int64_t>({batch}, frames),
          HostTensor::of<int64_t>({batch}, labels)};
}

std::vector<Answer<CtcLoss>> answers() {
  const double half = std::log(0.5), loss = -std::log(0.75);
  const auto one = coins(i64({1, 1}, {1}), {2}, {1});
  const auto edges = coins(i32({4, 2}, {1, 1, -1, -1, 9, 9, 1, 9}), {2, 1, 0, 0}, {2, 0, 0, 1});
  const auto edge_gradient = [](double of_impossible) {
    const double x = of_impossible;
    return precisely({2, 4, 2}, {x, x, -1, 0, 0, 0, 0, 0, x, x, 0, 0, 0, 0, 0, 0});
  };
  return {{"no softmax is assumed",
           {},
           one,
           {precisely({}, {loss}), precisely({2, 1, 2}, {-1. / 3, -2. / 3, -1. / 3, -2. / 3}),
            precisely({1, 2, 3}, {half, half, -kInf, 2 * half, half, 2 * half})},
           kWithAll},
          {"through a softmax",
           {.through_softmax = true},
           one,
           {precisely({}, {loss}), precisely({2, 1, 2}, {1. / 6, -1. / 6, 1. / 6, -1. / 6})},
           kWithGradient},
          {"a repeat with no room, empty targets and no frames",
           {0, Reduced::none},
           edges,
           {precisely({4}, {kInf, -half, 0, kInf}), edge_gradient(kNone)},
           kWithGradient},
          {"zero_infinity",
           {0, Reduced::sum, true},
           edges,
           {precisely({}, {-half}), edge_gradient(0)},
           kWithGradient},
          {"the mean is by the lengths of the targets",
           {1},
           {filled({3, 2, 3}, -1), i64({2, 2}, {0, 2, 0, 0}), i64({2}, {2, 3}), i64({2}, {2, 0})},
           {precisely({}, {(2. / 2 + 3. / 1) / 2})}},
          {"probabilities far below f64",
           {},
           {f32({2, 1, 2}, {-kInf, -2000, -3000, -1e30F}), i64({1, 1}, {1}), i64({1}, {2}),
            i64({1}, {1})},
           {precisely({}, {5000}), f32({2, 1, 2}, {0, -1, -1, 0})},
           kWithGradient}};
}

/// With equal probabilities and no repeats, n labels have (frames + n choose 2 n) alignments. The
/// first label is at the first frame in a share 2 n / (frames + n) of them.
void expect_counted(const Handle& handle, int64_t frames, int64_t labels) {
  HostTensor target = zeros({1, labels}, DType::i32);
  for (int64_t i = 0; i < labels; ++i) target.set(i, static_cast<double>(1 + i % 2));
  const auto got = run(handle, CtcLoss{0, Reduced::sum},
                       {filled({frames, 1, 3}, -4), target, i64({1}, {frames}), i64({1}, {labels})},
                       kWithGradient);
  const auto t = static_cast<double>(frames), n = static_cast<double>(labels);
  const double loss =
      4 * t - (std::lgamma(t + n + 1) - std::lgamma(2 * n + 1) - std::lgamma(t - n + 1));
  expect_that(std::abs(got.loss.get(0) / loss - 1) < 2e-7, "the loss counts the alignments");
  const HostTensor grad = got.grad_log_probs.value();
  const double share = 2 * n / (t + n);
  for (const int64_t i : {int64_t{1}, 3 * (frames - 1) + 2 - labels % 2})
    expect_that(std::abs(grad.get(i) / share + 1) < 2e-5,
                "the gradient has five digits at both ends");
}

void long_sequences(const Handle& handle, Generator& random) {
  expect_counted(handle, 4000, random.between(3, 30));
  expect_counted(handle, 540, random.between(512, 520));  // A GPU's block takes it in two strips.
}

HostTensor one_sequence(int64_t value) { return i64({1}, {value}); }

const bool kRegistered = register_spec<CtcLoss>({
    .dtypes = kFloats,
    .tolerance = rounded_once(8, 16),
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = {{{},
                       {zeros({2, 3}), i64({1, 1}, {1}), one_sequence(2), one_sequence(1)},
                       "log_probs f32[2,3] must have rank 3"},
                      {{2},
                       coins(i64({1, 1}, {1}), {2}, {1}),
                       "blank = 2 is not a class of log_probs f32[2,1,2]"},
                      {{}, coins(one_sequence(1), {2}, {1}), "targets i64[1] must have rank 2"},
                      {{},
                       coins(i64({2, 1}, {1, 1}), {2}, {1}),
                       "targets i64[2,1] must be i32[1,1] or i64[1,1]"},
                      {{},
                       {zeros({2, 1, 2}), i64({1, 1}, {1}), zeros({1}), one_sequence(1)},
                       "input_lengths f32[1] must be i32[1] or i64[1]"}},
    .index_errors = {{{},
                      coins(i64({2, 1}, {7, 1}), {2, 3}, {1, 5}),
                      "input_lengths[1] = 3 exceeds the 2 positions"},
                     {{},
                      coins(i64({2, 1}, {7, 1}), {2, 2}, {1, -1}),
                      "target_lengths[1] = -1 is negative"},
                     {{0, Reduced::none},
                      coins(i64({2, 2}, {1, 7, 1, 2}), {2, 2}, {1, 2}),
                      "targets[1, 1] = 2 is out of range for 2 classes"}},
    .gradients = {{"long sequences keep their accuracy", long_sequences}},
});

CtcLossBackward backward_of(const CtcLoss& param) {
  return {param.blank, param.reduction, param.zero_infinity, param.through_softmax};
}

Case<CtcLossBackward> backward(const Case<CtcLoss>& given) {
  const auto& in = given.inputs;
  return {given.name,
          backward_of(given.param),
          {in.grad_loss.value(), in.log_probs, in.targets, in.input_lengths, in.target_lengths},
          given.dtypes};
}

/// It shares its kernels with the forward, which has the large cases.
std::vector<Case<CtcLossBackward>> backward_cases() {
  std::vector<Case<CtcLossBackward>> all;
  for (const Case<CtcLoss>& given : cases()) {
    if (given.dtypes.empty()) all.push_back(backward(given));
  }
  return all;
}

void gradient(const Handle& handle, Generator& random) {
  const CtcLoss param{1, one_of<Reduced>(random, {Reduced::mean, Reduced::sum, Reduced::none})};
  HostTensor log_probs = sample({6, 2, 3}, random);
  const HostTensor targets = i64({2, 3}, {2, 2, 0, 0, 2, -1});
  const HostTensor frames = i64({2}, {6, 4}), labels = i64({2}, {3, 2});
  check_gradient_by(
      log_probs,
      [&] {
        return run(handle, param, {log_probs, targets, frames, labels}).loss;
      },
      [&](const HostTensor& grad) {
        return run(handle, backward_of(param), {grad, log_probs, targets, frames, labels})
            .grad_log_probs;
      },
      random);
}

InputsOf<CtcLossBackward, HostTensor> of_one_label(const HostTensor& grad_loss, int64_t label) {
  return {grad_loss, filled({2, 1, 2}, std::log(0.5)), i64({1, 1}, {label}), one_sequence(2),
          one_sequence(1)};
}

const bool kBackwardRegistered = register_spec<CtcLossBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(8, 16),
    .cases = backward_cases(),
    .generate = [](Generator& random) { return backward(generate(random)); },
    .answers = {{"no softmax is assumed",
                 {},
                 of_one_label(f32({}, {3}), 1),
                 {f32({2, 1, 2}, {-1, -2, -1, -2})}}},
    .layout_errors = {{{0, Reduced::none},
                       of_one_label(zeros({}), 1),
                       "grad_loss f32[] must be f32[1] or f64[1]"}},
    .index_errors = {{{},
                      of_one_label(f32({}, {1}), -1),
                      "targets[0, 0] = -1 is out of range for 2 classes"}},
    .gradients = {{"log_probs", gradient}},
});

}  // namespace
}  // namespace tenon::test::ctc_loss
