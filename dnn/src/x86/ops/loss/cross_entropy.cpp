#include "common/ops/loss/cross_entropy.h"

#include <numeric>

#include "common/math/float_array.h"
#include "x86/engines/rows/exponentials.h"
#include "x86/runtime/tuned.h"

// CrossEntropy and its gradient, as one call of engines/rows/exponentials.h. The loss of a line of
// logits follows from the engine's sums and the logit at the label. The gradient is the softmax
// minus the target distribution, times a weight. With label smoothing the target is the same
// everywhere but at the label, so that is the engine's factor and offset, with one special element.
// So no tensor of probabilities is needed.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct LossScratch {
  float* losses;  ///< One for each label, unless `loss` holds them.
  Exponentiator engine;

  LossScratch(const Classification& problem, const Device& device, Arena& arena)
      : losses(arena.take<float>(problem.reduction == LossReduction::none ? 0 : problem.labels)),
        engine(problem.lines, device, arena) {}
};

void classify(const Classification& problem, const Tensors<CrossEntropy>& tensors,
              LossScratch scratch) {
  const IndexArray labels(tensors.in.labels);
  int64_t counted = 0;
  int64_t ignored = 0;
  labels.visit([&](const auto* values) {
    for (int64_t i = 0; i < problem.labels; ++i) {
      counted += problem.counts(values[i]) ? 1 : 0;
      ignored += values[i] == problem.rule.ignored ? 1 : 0;
    }
  });
  const bool each = problem.reduction == LossReduction::none;
  const bool mean = problem.reduction == LossReduction::mean && counted > 0;
  const double share = mean ? 1 / static_cast<double>(counted) : 1;
  auto* const loss = tensors.out.loss.as<float>();
  float* const losses = each || loss == nullptr ? loss : scratch.losses;
  if (losses != nullptr) std::fill_n(losses, problem.labels, 0);

  const Lines& lines = problem.lines;
  const ConstFloatArray logits(tensors.in.logits);
  const ConstFloatArray grad_loss(tensors.in.grad_loss);
  const double spread =
      lines.length > 0 ? problem.smoothing / static_cast<double>(lines.length) : 0;
  const double peak = 1 - problem.smoothing;
  const auto decide = [&](int64_t line, const LineSummary& summary) -> LineOutput {
    const int64_t label = labels[line];
    if (!problem.counts(label)) return {.factor = 0};
    const double chosen = logits.get(lines.start(line) + label * lines.inner) - summary.largest;
    if (losses != nullptr) {
      // A share of 0 takes no part, even of an infinite term.
      losses[line] =
          static_cast<float>(std::log(summary.exponentials) - (peak > 0 ? peak * chosen : 0) -
                             (spread > 0 ? spread * summary.shifted : 0));
    }
    const double weight = share * grad_loss.get(each ? line : 0, 1);
    const double factor = weight / summary.exponentials;
    return {static_cast<float>(factor), static_cast<float>(weight * spread), label,
            static_cast<float>(factor * std::exp(static_cast<float>(chosen)) -
                               weight * (spread + peak))};
  };
  const std::optional<TensorND>& gradient = tensors.out.grad_logits;
  scratch.engine.run(
      {lines, tensors.in.logits, gradient ? &*gradient : nullptr, false, spread > 0, decide});

  if (!each && loss != nullptr) {
    *loss = static_cast<float>(std::accumulate(losses, losses + problem.labels, 0.0) * share);
  }
  if (counted + ignored < problem.labels) check_indices(problem.rule, labels, 0, problem.labels);
}

template <class Op>
void cross_entropy(const Call<Op>& call) {
  classify(call.problem, Tensors<CrossEntropy>(call), call.template scratch<LossScratch>());
}

template <class Op>
constexpr Kernel<Op> kLossKernels[] = {
    {"x86.lines", kCrossEntropyPacking, unless_f32, reserve<LossScratch>, cross_entropy}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<CrossEntropy> kernel_table<CrossEntropy, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kLossKernels<CrossEntropy>;
}

template <>
KernelTable<CrossEntropyBackward>
kernel_table<CrossEntropyBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kLossKernels<CrossEntropyBackward>;
}

}  // namespace tenon::detail
