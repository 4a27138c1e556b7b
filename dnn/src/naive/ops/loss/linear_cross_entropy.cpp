#include "common/ops/loss/linear_cross_entropy.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

void linear_cross_entropy(const Call<LinearCrossEntropy>& call) {
  const InputsOf<LinearCrossEntropy>& in = call.in;
  const OutputsOf<LinearCrossEntropy>& out = call.out;
  const LinearCrossEntropy& op = call.param;
  const int64_t rows = call.problem.rows;
  const int64_t classes = call.problem.classes;
  const int64_t dim = in.src.layout.shape()[1];
  const bool each = op.reduction == LossReduction::none;
  const auto counts = [&](int64_t row) {
    const int64_t label = load_index(in.labels, {row});
    return label != op.ignore_index && is_inside(label, classes);
  };
  double count = 0;
  for (int64_t row = 0; row < rows; ++row) count += counts(row) ? 1 : 0;
  const double share = op.reduction == LossReduction::mean && count > 0 ? 1 / count : 1;

  Scratch<double> values(rows * classes);  // The logits, which their gradients then replace.
  const ConstTensorND logits{values.data(), {{rows, classes}, DType::f64}};
  double total = 0;
  for_each_subspace({rows, classes}, 2, [&](const Subspace& line) {
    const int64_t row = line.origin[0];
    double loss = 0;
    if (counts(row)) {
      for_each_index({classes, dim}, [&](const Dims& at) {
        values[row * classes + at[0]] +=
            load_number(in.src, {row, at[1]}) * load_number(in.weight, at);
      });
      const Exponentials exponentials(line, logits);
      for (int64_t c = 0; c < classes; ++c) {
        const double target = op.label_smoothing / static_cast<double>(classes) +
                              (c == load_index(in.labels, {row}) ? 1 - op.label_smoothing : 0);
        const double logarithm = exponentials.log_softmax(values[row * classes + c]);
        if (target > 0) loss -= target * logarithm;
        values[row * classes + c] = share * load_or(in.grad_loss, each ? Dims{row} : Dims(), 1) *
                                    (std::exp(logarithm) - target);
      }
    }
    total += loss;
    if (each) store_as(out.loss, {row}, loss);
  });
  if (!each) store_as(out.loss, {}, total * share);

  const auto multiply = [&](const ConstTensorND& left, const ConstTensorND& right,
                            const TensorND& dst) {
    for_each_index(dst.layout.shape(), [&](const Dims& at) {
      double sum = 0;
      for (int64_t k = 0; k < right.layout.shape()[0]; ++k)
        sum += load_number(left, {at[0], k}) * load_number(right, {k, at[1]});
      store_as(dst, at, sum);
    });
  };
  if (out.grad_src) multiply(logits, in.weight, *out.grad_src);
  if (out.grad_weight) multiply(logits.permute({1, 0}), in.src, *out.grad_weight);
  check_all(call.problem.rule, in.labels);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<LinearCrossEntropy> kernel_table<LinearCrossEntropy, Backend::naive>() {
  return naive::only_kernel<LinearCrossEntropy, naive::linear_cross_entropy>;
}

}  // namespace tenon::detail
