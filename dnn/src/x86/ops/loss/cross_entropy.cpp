#include "common/ops/loss/cross_entropy.h"

#include "common/math/float_array.h"
#include "x86/engines/rows/exponentials.h"
#include "x86/ops/loss/class_targets.h"
#include "x86/simd/math.h"

// CrossEntropy and its gradient, as one call of engines/rows/exponentials.h. The loss of a line of
// logits follows from the engine's sums and the logit at the label. The gradient is the softmax
// minus the target distribution, times a weight. With label smoothing the target is the same
// everywhere but at the label, so that is the engine's factor and offset, with one special element.
// So no tensor of probabilities is needed. class_targets.h takes any other target.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class W>
struct LossScratch {
  W* losses;  ///< One for each label, unless `loss` holds them.
  W* weights;
  Exponentiator engine;

  LossScratch(const Classification& problem, const Device& device, Arena& arena)
      : losses(arena.take<W>(problem.reduction == LossReduction::none ? 0 : problem.lines.count())),
        weights(arena.take<W>(problem.has_weight ? problem.lines.length : 0)),
        engine(problem.lines, problem.dtype, device, arena) {}
};

/// Gives the engine's answers for batches of lines, and writes their losses.
template <class W>
struct Classifier {
  const Classification& problem;
  const Tensors<CrossEntropy>& tensors;
  const W* weights;  ///< Of the classes, or null.
  W* losses;         ///< Null if they are not wanted.
  W share;           ///< What each line counts for in the loss.

  /// Sets `special` to each line's label, or to -1 if it does not count, `special_value` to the
  /// logit there, and `factor` to its weight.
  void pick_labels(LineBatch<W>& batch) const {
    const Lines& lines = problem.lines;
    const int64_t apart = lines.inner == 1 ? lines.length : 1;
    IndexArray(tensors.in.labels).visit([&](const auto* labels) {
      visit_float_computed_as<W>(problem.dtype, [&]<class T>(T) {
        const T* const logits = tensors.in.logits.as<T>() + lines.start(batch.first);
        for (int64_t i = 0; i < batch.count; ++i) {
          const int64_t label = labels[batch.first + i];
          const bool counts = problem.counts(label);
          batch.special_value[i] = widen(logits[i * apart + (counts ? label : 0) * lines.inner]);
          batch.factor[i] = !counts ? 0 : weights != nullptr ? weights[label] : 1;
          batch.special[i] = batch.factor[i] != 0 ? label : -1;
        }
      });
    });
  }

  HWY_FLATTEN void operator()(LineBatch<W>& batch) const {
    using V = Lanes<W>;
    pick_labels(batch);
    const std::optional<ConstTensorND>& grad_loss = tensors.in.grad_loss;
    const bool has_weights = grad_loss && problem.reduction == LossReduction::none;
    if (has_weights) load_run(run_of(*grad_loss).at(batch.first), batch.count, batch.offset.data());
    const W common = share * ConstFloatArray(grad_loss).get<W>(0, 1);
    const auto spread =
        static_cast<W>(problem.smoothing / static_cast<double>(problem.lines.length));
    const auto peak = static_cast<W>(1 - problem.smoothing);
    for_lanes<W>(batch.count, [&](auto at) {
      const V of_class = load(batch.factor.data(), at);
      const auto ignored = of_class == 0;
      const V sum = within(at, load(batch.exponentials.data(), at), V(1));
      const V chosen = load(batch.special_value.data(), at) - load(batch.largest.data(), at);
      if (losses != nullptr) {
        // A share of 0 takes no part, even of an infinite term.
        const V loss = log(sum) - (peak > 0 ? chosen * peak : 0) -
                       (spread > 0 ? load(batch.shifted.data(), at) * spread : 0);
        store(losses + batch.first, at, select(ignored, V(0), loss * of_class));
      }
      if (!tensors.out.grad_logits) return;
      const V weight = of_class * (has_weights ? load(batch.offset.data(), at) : common);
      const Whole all{at.i};
      store(batch.factor.data(), all, select(ignored, V(0), weight / sum));
      store(batch.offset.data(), all, weight * spread);
      store(batch.special_value.data(), all, weight * (decay(chosen) / sum - (spread + peak)));
    });
  }
};

/// How many labels have a loss, and how many are ignored.
std::array<int64_t, 2> count_labels(const Classification& problem, IndexArray labels) {
  return labels.visit([&](const auto* values) {
    const auto classes = static_cast<uint64_t>(problem.lines.length);
    const int64_t padding = problem.rule.ignored;
    std::array<int64_t, 2> counts{};
    for (int64_t i = 0; i < problem.labels; ++i) {
      const int64_t is_ignored = values[i] == padding ? 1 : 0;
      counts[0] += (static_cast<uint64_t>(values[i]) < classes ? 1 : 0) & ~is_ignored;
      counts[1] += is_ignored;
    }
    return counts;
  });
}

/// The sum of the weights of the labels that have a loss.
template <class W>
double weigh_labels(const Classification& problem, IndexArray labels, const W* weights) {
  return labels.visit([&](const auto* values) {
    double total = 0;
    for (int64_t i = 0; i < problem.labels; ++i)
      total += problem.counts(values[i]) ? weights[values[i]] : 0;
    return total;
  });
}

template <class W>
void classify(const Device& device, const Classification& problem,
              const Tensors<CrossEntropy>& tensors, const LossScratch<W>& scratch) {
  const IndexArray labels(tensors.in.labels);
  const auto [counted, ignored] =
      problem.is_soft ? std::array<int64_t, 2>{problem.labels} : count_labels(problem, labels);
  const W* const weights =
      problem.has_weight && problem.lines.length > 0
          ? view_run(run_of(*tensors.in.weight), problem.lines.length, scratch.weights)
          : nullptr;
  const bool each = problem.reduction == LossReduction::none;
  double divisor = problem.reduction == LossReduction::mean ? static_cast<double>(counted) : 0;
  if (divisor != 0 && weights != nullptr && !problem.is_soft)
    divisor = weigh_labels(problem, labels, weights);
  const double share = divisor != 0 ? 1 / divisor : 1;
  W* const loss = tensors.out.loss.as<W>();
  W* const losses = each || loss == nullptr ? loss : scratch.losses;
  if (loss != nullptr && problem.lines.count() == 0) clear(device, tensors.out.loss);

  const std::optional<TensorND>& gradient = tensors.out.grad_logits;
  if (problem.has_flat_target()) {
    const Classifier<W> classifier{problem, tensors, weights, losses, static_cast<W>(share)};
    scratch.engine.template run<W>({.lines = problem.lines,
                                    .src = tensors.in.logits,
                                    .dst = gradient ? &*gradient : nullptr,
                                    .needs_shifted = problem.smoothing > 0,
                                    .has_specials = true,
                                    .decide = classifier});
  } else {
    visit_float_computed_as<W>(problem.dtype, [&]<class T>(T) {
      ClassTargets<T>{problem, tensors, weights, losses, static_cast<W>(share)}.run(device);
    });
  }

  if (!each && loss != nullptr) {
    const auto term = [=](auto at) { return Terms<W>{load(losses, at) * static_cast<W>(share)}; };
    *loss = static_cast<W>(sum_pair<W>(problem.lines.count(), term)[0]);
  }
  if (counted + ignored < problem.labels) check_indices(problem.rule, labels, 0, problem.labels);
}

template <class Op>
void cross_entropy(const Call<Op>& call) {
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    classify(call.device, call.problem, Tensors<CrossEntropy>(call),
             call.template scratch<LossScratch<W>>());
  });
}

/// ClassTargets keeps the number of a class in a lane.
const char* too_many_classes(const Classification& problem) {
  const bool fits =
      problem.has_flat_target() || problem.lines.count() == 0 || fits_32_bits(problem.lines.length);
  return fits ? nullptr : "there are 2^31 classes or more";
}

template <class Op>
constexpr Kernel<Op> kLossKernels[] = {
    {"x86.lines.in_memory", kMovedClassesPacking, decline_if<Op, unless_classes_moved>,
     reserve_wide<LossScratch>, cross_entropy},
    {"x86.lines", kCrossEntropyPacking, decline_if<Op, too_many_classes>, reserve_wide<LossScratch>,
     cross_entropy}};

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
