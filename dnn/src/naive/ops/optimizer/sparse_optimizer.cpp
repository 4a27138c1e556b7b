#include "common/ops/optimizer/sparse_optimizer.h"
#include "common/math/formulas.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// `sums` is the gradient of the row, in row-major order.
void update_row(const SparseUpdate& problem, const OutputsOf<SparseAdam>& out,
                const Coefficients<double>& k, int64_t row, const Scratch<double>& sums) {
  using enum SparseUpdate::Method;
  double of_row = 0;
  if (problem.method == row_wise_adagrad) {
    of_row = load_number(out.new_variances, {row});
    for (const double sum : sums)
      of_row += std::pow(sum * k.grad_scale, 2) / static_cast<double>(problem.width);
    store_as(out.new_variances, {row}, of_row);
  }
  const double* sum = sums.data();
  for_each_index(out.new_weights.layout.shape().with(0, 1), [&](const Dims& column) {
    const Dims at = column.with(0, row);
    const double grad = *sum++;
    const double g = grad * k.grad_scale;
    double w = load_number(out.new_weights, at);
    if (problem.method == sgd) w -= k.step_size * g;
    if (problem.method == row_wise_adagrad) scalar::adagrad_step(k, g, w, of_row);
    if (problem.method == adagrad) {
      const double v = load_number(out.new_variances, at) + g * g;
      scalar::adagrad_step(k, g, w, v);
      store_as(out.new_variances, at, v);
    }
    if (problem.method == adam) {
      double m = load_number(out.new_momenta, at);
      double v = load_number(out.new_variances, at);
      scalar::adamw_step(k, grad, w, m, v);
      store_as(out.new_momenta, at, m);
      store_as(out.new_variances, at, v);
    }
    store_as(out.new_weights, at, w);
  });
}

void update_rows(const SparseUpdate& problem, const Tensors<SparseAdam>& tensors) {
  const InputsOf<SparseAdam>& in = tensors.in;
  const OutputsOf<SparseAdam>& out = tensors.out;
  for (const auto& [from, to] : {std::pair{in.weights, out.new_weights},
                                 {in.momenta, out.new_momenta},
                                 {in.variances, out.new_variances},
                                 {in.step, out.new_step.value_or(TensorND())}}) {
    if (to.data != nullptr && from.data != to.data) copy(from, to);
  }
  check_all(problem.rule, in.index);
  const StepScalars scalars(problem, SparseUpdate::scalars_in(in), out.new_step);
  if (scalars.skips()) return;

  Scratch<int64_t> named;
  for_each_index(in.index.layout.shape(), [&](const Dims& at) {
    named.push_back(wrapped(load_index(in.index, at), problem.rows, problem.rule.bounds));
  });
  Scratch<double> grads;
  for_each_index(in.grads.layout.shape(),
                 [&](const Dims& at) { grads.push_back(load_number(in.grads, at)); });
  Scratch<std::pair<int64_t, int64_t>> entries;  // Each is a row, and a position in the index.
  for (int64_t i = 0; i < problem.entries; ++i) {
    if (is_inside(named[i], problem.rows)) entries.emplace_back(named[i], i);
  }
  std::sort(entries.begin(), entries.end());
  for (auto entry = entries.begin(); entry != entries.end();) {
    const int64_t row = entry->first;
    Scratch<double> sums(problem.width);
    for (; entry != entries.end() && entry->first == row; ++entry) {
      for (int64_t j = 0; j < problem.width; ++j)
        sums[j] += grads[entry->second * problem.width + j];
    }
    update_row(problem, out, sparse_coefficients<double>(scalars), row, sums);
  }
  scalars.count_step();
}

template <class Op>
void sparse_step(const Call<Op>& call) {
  update_rows(call.problem, Tensors<SparseAdam>(call));
}

}  // namespace
}  // namespace naive

template <>
KernelTable<SparseSgd> kernel_table<SparseSgd, Backend::naive>() {
  return naive::only_kernel<SparseSgd, naive::sparse_step>;
}

template <>
KernelTable<SparseAdagrad> kernel_table<SparseAdagrad, Backend::naive>() {
  return naive::only_kernel<SparseAdagrad, naive::sparse_step>;
}

template <>
KernelTable<SparseAdam> kernel_table<SparseAdam, Backend::naive>() {
  return naive::only_kernel<SparseAdam, naive::sparse_step>;
}

}  // namespace tenon::detail
