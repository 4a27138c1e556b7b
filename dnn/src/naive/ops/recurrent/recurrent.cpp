#include "common/ops/recurrent/recurrent.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// One direction of one sequence, from its first step to its last.
template <class Cell>
void run_sequence(const Recurrence& problem, int64_t direction, int64_t row) {
  const InputsOf<Lstm>& in = problem.in;
  const OutputsOf<Lstm>& out = problem.out;
  const int64_t hidden = problem.timeline.hidden;
  Scratch<double> h(hidden), carry(hidden), x(problem.inputs);
  for (int64_t u = 0; u < hidden; ++u) {
    h[u] = load_or(in.initial_h, {direction, row, u}, 0);
    carry[u] = Cell::kCarriesHidden ? h[u] : load_or(in.initial_c, {direction, row, u}, 0);
  }
  const auto terms = [&](const ConstMatrixStack& weight, const std::optional<ConstTensorND>& bias,
                         const Scratch<double>& factors, int64_t u) {
    scalar::Gates<double> sums{};
    for (int g = 0; g < Cell::kGates; ++g) {
      sums[g] = load_or(bias, {direction, g * hidden + u}, 0);
      for (int64_t k = 0; k < std::ssize(factors); ++k)
        sums[g] += weight[direction].get<double>(g * hidden + u, k) * factors[k];
    }
    return sums;
  };

  const Interval steps = problem.timeline.steps_of(direction, row);
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    const int64_t time = problem.timeline.time_of(direction, step);
    for (int64_t k = 0; k < problem.inputs; ++k) x[k] = load_number(in.src, {time, row, k});
    const Scratch<double> before = h;
    for (int64_t u = 0; u < hidden; ++u) {
      const auto next = Cell::step(terms(in.weight_ih, in.bias_ih, x, u),
                                   terms(in.weight_hh, in.bias_hh, before, u), carry[u]);
      h[u] = next.hidden;
      carry[u] = next.carry;
      store_as(out.dst, {time, row, direction * hidden + u}, h[u]);
      for (int i = 0; i < kSavedPerUnit; ++i)
        store_if(out.saved, {direction, time, row, i * hidden + u}, next.saved[i]);
    }
  }
  for (int64_t u = 0; u < hidden; ++u) {
    store_as(out.final_h, {direction, row, u}, h[u]);
    if (!Cell::kCarriesHidden) store_as(out.final_c, {direction, row, u}, carry[u]);
  }
}

template <class Op>
void recur(const Call<Op>& call) {
  const Recurrence& problem = call.problem;
  fill_with_zeros(call.out.dst);
  if (call.out.saved) fill_with_zeros(*call.out.saved);
  for_each_index({problem.timeline.directions, problem.timeline.batch},
                 [&](const Dims& at) { run_sequence<scalar::CellOf<Op>>(problem, at[0], at[1]); });
  if (call.in.lengths) check_all(problem.rule, *call.in.lengths);
}

/// The sums that make a gradient of this shape, in row-major order.
class GradientSums {
 public:
  explicit GradientSums(const Shape& shape) : layout_(shape, DType::f64), sums_(layout_.numel()) {}

  double* row(int64_t i, int64_t j) {
    return sums_.empty() ? nullptr : sums_.data() + layout_.offset_of({i, j, 0});
  }

  /// `dst` has these elements, in any shape.
  void store(const std::optional<TensorND>& dst) const {
    size_t i = 0;
    if (dst)
      for_each_index(dst->layout.shape(), [&](const Dims& at) { store_as(*dst, at, sums_[i++]); });
  }

 private:
  TensorLayout layout_;
  Scratch<double> sums_;
};

template <class Cell>
class RecurrentGradients {
 public:
  explicit RecurrentGradients(const RecurrenceBackward& problem)
      : problem_(problem),
        in_(problem.in),
        hidden_(problem.timeline.hidden),
        src_(in_.src.layout.shape()),
        weight_ih_(in_.weight_ih.layout.shape()),
        weight_hh_(in_.weight_hh.layout.shape()),
        bias_ih_(in_.weight_hh.layout.shape().with(2, 1)),
        bias_hh_(bias_ih_) {}

  /// One direction of one sequence, from its last step to its first.
  void add_sequence(int64_t direction, int64_t row) {
    Scratch<double> of_h(hidden_), of_carry(hidden_), x(problem_.inputs), h(hidden_);
    for (int64_t u = 0; u < hidden_; ++u) {
      of_h[u] = load_or(in_.grad_final_h, {direction, row, u}, 0);
      of_carry[u] = load_or(in_.grad_final_c, {direction, row, u}, 0);
    }
    const Interval steps = problem_.timeline.steps_of(direction, row);
    for (int64_t step = steps.end - 1; step >= steps.begin; --step) {
      const int64_t time = problem_.timeline.time_of(direction, step);
      for (int64_t k = 0; k < problem_.inputs; ++k) x[k] = load_number(in_.src, {time, row, k});
      for (int64_t u = 0; u < hidden_; ++u) {
        h[u] = step == steps.begin ? load_or(in_.initial_h, {direction, row, u}, 0)
                                   : Cell::hidden_before(saved_at(direction, step, row, u),
                                                         saved_at(direction, step - 1, row, u));
      }
      const Scratch<double> later = std::exchange(of_h, Scratch<double>(hidden_));
      for (int64_t u = 0; u < hidden_; ++u) {
        const double of_dst = load_number(in_.grad_dst, {time, row, direction * hidden_ + u});
        const auto of =
            Cell::gradients(saved_at(direction, step, row, u), of_dst + later[u], of_carry[u]);
        of_carry[u] = of.of_carry;
        for (int g = 0; g < Cell::kGates; ++g) {
          const int64_t term = g * hidden_ + u;
          spread(of.of_src_terms[g], in_.weight_ih, direction, term, x, src_.row(time, row),
                 weight_ih_);
          spread(of.of_hidden_terms[g], in_.weight_hh, direction, term, h, of_h.data(), weight_hh_);
          *bias_ih_.row(direction, term) += of.of_src_terms[g];
          *bias_hh_.row(direction, term) += of.of_hidden_terms[g];
        }
      }
    }
    for (int64_t u = 0; u < hidden_; ++u) {
      store_if(problem_.out.grad_initial_h, {direction, row, u},
               of_h[u] + (Cell::kCarriesHidden ? of_carry[u] : 0));
      store_if(problem_.out.grad_initial_c, {direction, row, u}, of_carry[u]);
    }
  }

  void store() const {
    src_.store(problem_.out.grad_src);
    weight_ih_.store(problem_.out.grad_weight_ih);
    weight_hh_.store(problem_.out.grad_weight_hh);
    bias_ih_.store(problem_.out.grad_bias_ih);
    bias_hh_.store(problem_.out.grad_bias_hh);
  }

 private:
  scalar::Saved<double> saved_at(int64_t direction, int64_t step, int64_t row, int64_t u) const {
    const int64_t time = problem_.timeline.time_of(direction, step);
    scalar::Saved<double> saved;
    for (int i = 0; i < kSavedPerUnit; ++i)
      saved[i] = load_number(in_.saved, {direction, time, row, i * hidden_ + u});
    return saved;
  }

  /// A term is a row of `weight` times `factors`. This passes its gradient on to both.
  static void spread(double of_term, const ConstMatrixStack& weight, int64_t direction,
                     int64_t term, const Scratch<double>& factors, double* of_factors,
                     GradientSums& of_weight) {
    double* const of_row = of_weight.row(direction, term);
    for (int64_t k = 0; k < std::ssize(factors); ++k) {
      of_factors[k] += of_term * weight[direction].get<double>(term, k);
      of_row[k] += of_term * factors[k];
    }
  }

  const RecurrenceBackward& problem_;
  const InputsOf<LstmBackward>& in_;
  int64_t hidden_;
  GradientSums src_, weight_ih_, weight_hh_, bias_ih_, bias_hh_;
};

template <class Op>
void recur_backward(const Call<Op>& call) {
  const RecurrenceBackward& problem = call.problem;
  RecurrentGradients<scalar::CellOf<Op>> gradients(problem);
  if (problem.timeline.time > 0 || problem.wants_initial_gradients()) {
    for_each_index({problem.timeline.directions, problem.timeline.batch},
                   [&](const Dims& at) { gradients.add_sequence(at[0], at[1]); });
  }
  gradients.store();
  if (call.in.lengths) check_all(problem.rule, *call.in.lengths);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Lstm> kernel_table<Lstm, Backend::naive>() {
  return naive::only_kernel<Lstm, naive::recur>;
}

template <>
KernelTable<Gru> kernel_table<Gru, Backend::naive>() {
  return naive::only_kernel<Gru, naive::recur>;
}

template <>
KernelTable<LstmBackward> kernel_table<LstmBackward, Backend::naive>() {
  return naive::only_kernel<LstmBackward, naive::recur_backward>;
}

template <>
KernelTable<GruBackward> kernel_table<GruBackward, Backend::naive>() {
  return naive::only_kernel<GruBackward, naive::recur_backward>;
}

}  // namespace tenon::detail
