#include "common/ops/loss/ctc_loss.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// One sequence, by the textbook's recursions on logarithms. Those have more digits than f64, since
/// their error grows with their size.
class AlignedSequence {
 public:
  AlignedSequence(const Transcription& problem, const InputsOf<CtcLoss>& in, int64_t sequence)
      : problem_(problem), in_(in), sequence_(sequence), lengths_(checked_lengths()) {
    for (int64_t s = 0; s < states(); ++s)
      classes_.push_back(s % 2 == 0 ? problem.blank : load_index(in.targets, {sequence, s / 2}));
    for (int64_t t = 0; t < lengths_.frames; ++t) {
      for (const int64_t c : classes_) {
        emissions_.push_back(load_number(in.log_probs, {t, sequence, c}));
        is_undefined_ |= !(emissions_.back() < CtcShape::kImpossible);
      }
    }
    alpha_ = walk(/*direction=*/1);
  }

  int64_t labels() const { return lengths_.labels; }

  double loss() const {
    if (is_undefined_) return CtcShape::kUndefined;
    if (lengths_.frames == 0) return labels() == 0 ? 0 : CtcShape::kImpossible;
    const int64_t t = lengths_.frames - 1;
    return static_cast<double>(0 - log_add(log_alpha(t, states() - 1), log_alpha(t, states() - 2)));
  }

  long double log_alpha(int64_t t, int64_t s) const {
    const bool exists = t < lengths_.frames && is_inside(s, states()) && !is_undefined_;
    return exists ? alpha_[t * states() + s] + emissions_[t * states() + s] : kNever;
  }

  /// Writes `weight` times the gradient.
  void differentiate(double weight, const TensorND& grad) const {
    const Scratch<long double> beta = walk(/*direction=*/-1);
    for (int64_t t = 0; t < problem_.time; ++t) {
      const Scratch<double> occupancies = occupancies_at(t, beta);
      for (int64_t c = 0; c < problem_.classes; ++c) {
        const Dims at = {t, sequence_, c};
        const double own = problem_.through_softmax ? std::exp(load_number(in_.log_probs, at)) : 0;
        store_as(grad, at,
                 t >= lengths_.frames    ? 0
                 : std::isfinite(loss()) ? weight * (own - occupancies[c])
                                         : problem_.gradient_without(loss()));
      }
    }
  }

 private:
  static constexpr long double kNever = -std::numeric_limits<long double>::infinity();

  static long double log_add(long double a, long double b) {
    const long double top = std::max(a, b);
    return top == kNever ? top
                         : top + std::log1p(std::exp(static_cast<double>(std::min(a, b) - top)));
  }

  int64_t states() const { return 2 * lengths_.labels + 1; }

  CtcLengths checked_lengths() const {
    const CtcLengths given{load_index(in_.input_lengths, {sequence_}),
                           load_index(in_.target_lengths, {sequence_})};
    if (!problem_.input_lengths_rule.allows(0, given.frames, 0) ||
        !problem_.target_lengths_rule.allows(0, given.labels, 0))
      return {};
    for (int64_t i = 0; i < given.labels; ++i) {
      if (!is_inside(load_index(in_.targets, {sequence_, i}), problem_.classes)) return {};
    }
    return given;
  }

  /// For each frame and state, the ways there from the start, or with a direction of -1 from the
  /// end. They leave out the frame's own probability.
  Scratch<long double> walk(int direction) const {
    Scratch<long double> ways(emissions_.size(), kNever);
    for (int64_t step = 0; step < lengths_.frames; ++step) {
      const int64_t t = direction > 0 ? step : lengths_.frames - 1 - step;
      for (int64_t s = 0; s < states(); ++s) {
        long double& total = ways[t * states() + s];
        if (step == 0 && (direction > 0 ? s : states() - 1 - s) < 2) total = 0;
        for (int64_t moved = 0; step > 0 && moved <= 2; ++moved) {
          const int64_t from = s - direction * moved;
          if (!is_inside(from, states()) || (moved == 2 && classes_[from] == classes_[s])) continue;
          const int64_t i = (t - direction) * states() + from;
          total = log_add(total, ways[i] + emissions_[i]);
        }
      }
    }
    return ways;
  }

  /// That of each class.
  Scratch<double> occupancies_at(int64_t t, const Scratch<long double>& beta) const {
    Scratch<double> occupancies(problem_.classes, 0);
    if (t >= lengths_.frames) return occupancies;
    const auto through = [&](int64_t s) { return log_alpha(t, s) + beta[t * states() + s]; };
    long double all = kNever;
    for (int64_t s = 0; s < states(); ++s) all = log_add(all, through(s));
    for (int64_t s = 0; s < states(); ++s)
      occupancies[classes_[s]] += std::exp(static_cast<double>(through(s) - all));
    return occupancies;
  }

  const Transcription& problem_;
  const InputsOf<CtcLoss>& in_;
  int64_t sequence_;
  CtcLengths lengths_;
  Scratch<int64_t> classes_;   // Of each state.
  Scratch<double> emissions_;  // The log-probability of each state's class, as [frames, states].
  Scratch<long double> alpha_;
  bool is_undefined_ = false;
};

void check_transcription(const Transcription& problem, const InputsOf<CtcLoss>& in) {
  check_all(problem.input_lengths_rule, in.input_lengths);
  check_all(problem.target_lengths_rule, in.target_lengths);
  for_each_index(in.targets.layout.shape(), [&](const Dims& at) {
    const int64_t label = load_index(in.targets, at);
    if (at[1] < load_index(in.target_lengths, {at[0]}) && !is_inside(label, problem.classes))
      throw_index_error({problem.targets_rule, at[0] * problem.longest + at[1], label});
  });
}

void transcribe(const Transcription& problem, const Tensors<CtcLoss>& tensors) {
  const OutputsOf<CtcLoss>& out = tensors.out;
  const bool each = problem.reduction == LossReduction::none;
  double total = 0;
  for (int64_t b = 0; b < problem.batch; ++b) {
    const AlignedSequence sequence(problem, tensors.in, b);
    const double term = problem.term(sequence.loss(), sequence.labels());
    total += term;
    if (each && out.loss.data != nullptr) store_as(out.loss, {b}, term);
    if (out.log_alpha) {
      for_each_index({problem.time, problem.states()}, [&](const Dims& at) {
        store_as(*out.log_alpha, {b, at[0], at[1]},
                 static_cast<double>(sequence.log_alpha(at[0], at[1])));
      });
    }
    if (!out.grad_log_probs) continue;
    const double grad = load_or(tensors.in.grad_loss, each ? Dims{b} : Dims(), 1);
    sequence.differentiate(grad * problem.share(sequence.labels()), *out.grad_log_probs);
  }
  if (!each && out.loss.data != nullptr) store_as(out.loss, {}, total);
  check_transcription(problem, tensors.in);
}

template <class Op>
void ctc_loss(const Call<Op>& call) {
  transcribe(call.problem, Tensors<CtcLoss>(call));
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CtcLoss> kernel_table<CtcLoss, Backend::naive>() {
  return naive::only_kernel<CtcLoss, naive::ctc_loss>;
}

template <>
KernelTable<CtcLossBackward> kernel_table<CtcLossBackward, Backend::naive>() {
  return naive::only_kernel<CtcLossBackward, naive::ctc_loss>;
}

}  // namespace tenon::detail
