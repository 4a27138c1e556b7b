#pragma once

#include "common/ops/loss/cross_entropy.h"
#include "cuda/engines/rows/lines.cuh"
#include "cuda/engines/rows/summaries.cuh"

// CrossEntropy for a target that differs from class to class, on the engine of
// engines/rows/lines.cuh. The loss is the target's mass times log_sum_exp, less the sum of target *
// logit. That would cancel under a large mean, so the sum is kept relative to the largest logit so
// far, and is corrected when that moves.

namespace tenon::detail::cuda {

/// The job for `merge_terms` that sums the weights of the labels that have a loss.
struct LabelWeights {
  Classification problem;
  IndexArray labels;
  ConstArray weight;
  double* total;

  __device__ static Sums<double, 1> nothing() { return {}; }
  __device__ Sums<double, 1> term(int64_t /*result*/, int64_t i) const {
    return {{problem.counts(labels[i]) ? weight.get(labels[i]) : 0}};
  }
  __device__ void finish(int64_t /*result*/, const Sums<double, 1>& sum, Team team) const {
    if (team.leads()) *total = sum.of[0];
  }
};

template <class W>
struct TargetSummary {
  Exponentials<W> exponentials;
  W mass = 0;  ///< The sum of the target.
  W gaps = 0;  ///< The sum of target * (center - logit).

  __device__ W center() const {
    return std::isfinite(exponentials.largest()) ? exponentials.largest() : 0;
  }

  __device__ void merge(const TargetSummary& other) {
    const W old_center = center();
    exponentials.merge(other.exponentials);
    gaps += other.gaps + mass * (center() - old_center) + other.mass * (center() - other.center());
    mass += other.mass;
  }
};

template <class T>
struct ClassTargetLine {
  using F = Format<T>;
  using W = typename F::W;
  using Summary = TargetSummary<W>;

  std::array<ConstArray, 2> inputs;  // The logits, and the labels if they are soft.
  Classification problem;
  IndexArray labels;
  ConstArray weight, grad_loss;
  const double* divisor;  // Of a mean, unless it is the number of lines.
  W* losses;              // Each line's term of the loss, or null.
  Array grad_logits;
  W peak, spread;

  ClassTargetLine(const Classification& given, const Tensors<CrossEntropy>& tensors,
                  const double* its_divisor, W* its_losses)
      : inputs{tensors.in.logits, given.is_soft ? ConstArray(tensors.in.labels) : ConstArray()},
        problem(given),
        labels(tensors.in.labels),
        weight(tensors.in.weight),
        grad_loss(tensors.in.grad_loss),
        divisor(its_divisor),
        losses(its_losses),
        grad_logits(tensors.out.grad_logits),
        peak(static_cast<W>(1 - given.smoothing)),
        spread(static_cast<W>(given.smoothing / static_cast<double>(given.lines.length))) {}

  __device__ void operator()(const Piece<ClassTargetLine>& piece) const {
    const int64_t label = problem.is_soft ? -1 : labels[piece.line];
    const bool counts =
        problem.is_soft || (problem.counts(label) && (spread != 0 || weight.get<W>(label) != 0));
    Summary all;
    const auto add = [&](int k) {
      const typename F::Values x = piece.input(0, k);
      const typename F::Values target = target_of(piece, k, label);
      Summary own;
      own.exponentials.add(x, piece.slot(k));
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        own.mass += target[i];
        if (target[i] != 0) own.gaps += target[i] * (own.center() - x[i]);
      }
      all.merge(own);
    };
    if (!piece.summarize(all, add)) return;

    const double lines = divisor != nullptr ? *divisor : static_cast<double>(problem.labels);
    const W share =
        problem.reduction == LossReduction::mean && lines != 0 ? static_cast<W>(1 / lines) : 1;
    const W sum = all.exponentials.scale();
    if (piece.leads && losses != nullptr)
      losses[piece.line] = counts ? (all.mass * std::log(sum) + all.gaps) * share : 0;
    if (!grad_logits) return;
    const W grad =
        share * grad_loss.get<W>(problem.reduction == LossReduction::none ? piece.line : 0, 1);
    const W factor = all.mass / sum;
#pragma unroll 1
    for (int k = 0; k < piece.vectors; ++k) {
      typename F::Values values = piece.input(0, k);
      const typename F::Values target = target_of(piece, k, label);
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i)
        values[i] =
            counts ? grad * (scalar::quick::decay(values[i] - all.exponentials.largest()) * factor -
                             target[i])
                   : 0;
      F::store(grad_logits, piece.slot(k), values);
    }
  }

 private:
  __device__ typename F::Values target_of(const Piece<ClassTargetLine>& piece, int k,
                                          int64_t label) const {
    const Slot columns = piece.columns(k);
    typename F::Values target = weight ? load_either<F>(weight, columns) : splat<F::kLanes>(W{1});
    const typename F::Values soft = problem.is_soft ? piece.input(1, k) : typename F::Values{};
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      const W given = problem.is_soft ? soft[i] : columns.at + i == label ? 1 : 0;
      target[i] = columns.has(i) ? target[i] * (given * peak + spread) : 0;
    }
    return target;
  }
};

}  // namespace tenon::detail::cuda
