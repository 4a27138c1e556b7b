#include "common/ops/loss/cross_entropy.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// Returns the loss of a line whose label counts, and writes `weight` times its gradient.
double score_line(const Classification& problem, const Tensors<CrossEntropy>& tensors,
                  const Subspace& line, int64_t label, double weight) {
  const Exponentials exponentials(line, tensors.in.logits);
  const auto target_at = [&](const Dims& at) {
    const double share = problem.is_soft             ? load_number(tensors.in.labels, at)
                         : at[problem.axis] == label ? 1
                                                     : 0;
    const double smoothed =
        share * (1 - problem.smoothing) + problem.smoothing / static_cast<double>(line.size());
    return smoothed == 0 ? 0 : smoothed * load_or(tensors.in.weight, {at[problem.axis]}, 1);
  };
  const double mass = line.sum(target_at);
  double loss = 0;
  line.for_each([&](const Dims& at) {
    const double target = target_at(at);
    const double logarithm = exponentials.log_softmax(load_number(tensors.in.logits, at));
    if (target != 0) loss -= target * logarithm;
    store_if(tensors.out.grad_logits, at, weight * (mass * std::exp(logarithm) - target));
  });
  return loss;
}

void classify(const Classification& problem, const Tensors<CrossEntropy>& tensors) {
  const InputsOf<CrossEntropy>& in = tensors.in;
  const TensorND& loss = tensors.out.loss;
  const bool each = problem.reduction == LossReduction::none;
  if (problem.is_soft && in.logits.layout.empty())
    return loss.data != nullptr ? fill_with_zeros(loss) : void();
  double count = problem.is_soft ? static_cast<double>(problem.labels) : 0;
  if (!problem.is_soft) {
    for_each_index(in.labels.layout.shape(), [&](const Dims& at) {
      const int64_t label = load_index(in.labels, at);
      if (problem.counts(label)) count += load_or(in.weight, {label}, 1);
    });
  }
  const double share = problem.reduction == LossReduction::mean && count != 0 ? 1 / count : 1;

  const auto is_weightless = [&](int64_t label) {
    return problem.smoothing == 0 && load_or(in.weight, {label}, 1) == 0;
  };
  double total = 0;
  for_each_subspace(in.logits.layout.shape(), 1 << problem.axis, [&](const Subspace& line) {
    const Dims place = line.kept_coordinates();
    const int64_t label = problem.is_soft ? -1 : load_index(in.labels, place);
    double own = 0;
    if (problem.is_soft || (problem.counts(label) && !is_weightless(label))) {
      const double weight = share * load_or(in.grad_loss, each ? place : Dims(), 1);
      own = score_line(problem, tensors, line, label, weight);
    } else {
      line.for_each([&](const Dims& at) { store_if(tensors.out.grad_logits, at, 0); });
    }
    total += own;
    if (each && loss.data != nullptr) store_as(loss, place, own);
  });
  if (!each && loss.data != nullptr) store_as(loss, {}, total * share);
  if (!problem.is_soft) check_all(problem.rule, in.labels);
}

template <class Op>
void cross_entropy(const Call<Op>& call) {
  classify(call.problem, Tensors<CrossEntropy>(call));
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CrossEntropy> kernel_table<CrossEntropy, Backend::naive>() {
  return naive::only_kernel<CrossEntropy, naive::cross_entropy>;
}

template <>
KernelTable<CrossEntropyBackward> kernel_table<CrossEntropyBackward, Backend::naive>() {
  return naive::only_kernel<CrossEntropyBackward, naive::cross_entropy>;
}

}  // namespace tenon::detail
