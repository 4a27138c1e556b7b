#pragma once

#include "common/math/float_array.h"
#include "common/ops/loss/cross_entropy.h"
#include "x86/engines/strips/strip.h"

// CrossEntropy for a target that differs from class to class: soft labels, or smoothed ones with
// weights. It makes four passes over each strip of lines (see engines/strips/strip.h), for the
// largest logit, the sum of the exponentials, the loss and the gradient.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

template <class T, class W = Wide<T>>
struct ClassTargets {
  const Classification& problem;
  const Tensors<CrossEntropy>& tensors;
  const W* weights;  ///< Of the classes, or null.
  W* losses;         ///< Null if they are not wanted.
  W share;           ///< What each line counts for in the loss.

  void run(const Device& device) const {
    const Lines& lines = problem.lines;
    const int64_t across = ceil_div(lines.inner, kLanes<W>);
    const int64_t strips = lines.outer * across;
    parallel_for(
        device, strips,
        even_chunk(device, strips,
                   4 * lines.length * std::min(lines.inner, kLanes<W>) * sizeof(W) + kLine),
        [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) score(i / across, i % across * kLanes<W>);
        });
  }

 private:
  using V = Lanes<W>;
  using Int = hwy::MakeSigned<W>;

  HWY_FLATTEN HWY_NOINLINE void score(int64_t outer, int64_t column) const {
    const Lines lines = problem.lines;
    const Strip<W> strip({outer * lines.length, (outer + 1) * lines.length}, lines.inner, column,
                         lines.inner == 1);
    const int64_t first_line = outer * lines.inner + column;
    std::array<Int, kLanes<W>> labels{};
    std::array<W, kLanes<W>> grads{};
    for (int64_t i = 0; i < strip.columns(); ++i) {
      const int64_t label = problem.is_soft ? 0 : IndexArray(tensors.in.labels)[first_line + i];
      labels[i] = static_cast<Int>(problem.is_soft || problem.counts(label) ? label : -1);
      grads[i] =
          share * ConstFloatArray(tensors.in.grad_loss)
                      .get<W>(problem.reduction == LossReduction::none ? first_line + i : 0, 1);
    }
    const IntsLike<W> label = strip.load_columns(labels.data());
    const auto ignored = (label < 0).template as<W>();

    const T* const logits = tensors.in.logits.as<T>();
    const T* const soft = problem.is_soft ? tensors.in.labels.as<T>() : nullptr;
    const auto peak = static_cast<W>(1 - problem.smoothing);
    const auto spread = static_cast<W>(problem.smoothing / static_cast<double>(lines.length));
    const auto target = [=, weights = weights](auto at, int64_t step) {
      const V given = soft != nullptr
                          ? load(soft, at)
                          : select((strip.rows_at(step) == label).template as<W>(), V(1), V(0));
      const V smoothed = fma(given, peak, spread);
      if (weights == nullptr) return smoothed;
      at.i = step * kLanes<W>;
      return smoothed * (lines.inner == 1 ? load(weights, at) : V(weights[step]));
    };

    const V largest = strip.template fold<Reduction::max>([=](auto at, int64_t step) {
      strip.fetch_ahead(logits, step);
      return load(logits, at);
    });
    const V sum = strip.template fold<Reduction::add>([=](auto at, int64_t step) {
      if (soft != nullptr) strip.fetch_ahead(soft, step);
      return decay(load(logits, at) - largest);
    });
    if (losses != nullptr) {
      const V loss =
          strip.template fold<Reduction::add>([=, log_sum = log(sum)](auto at, int64_t step) {
            const V part = target(at, step);
            return select(part == 0, V(0), part * (log_sum + (largest - load(logits, at))));
          });
      strip.store_columns(losses + first_line, select(ignored, V(0), loss));
    }
    if (!tensors.out.grad_logits) return;
    const V grad = strip.load_columns(grads.data());
    const V factor = strip.template fold<Reduction::add>(target) / sum;
    strip.for_each([=, grad_logits = tensors.out.grad_logits->as<T>()](auto at, int64_t step) {
      store(grad_logits, at,
            select(ignored, V(0),
                   grad * (decay(load(logits, at) - largest) * factor - target(at, step))));
    });
  }
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
