#include "common/ops/optimizer/optimizer.h"

#include "common/math/formulas.h"
#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

void update_weights(const Optimizer& optimizer, const Tensors<AdamW>& tensors) {
  const InputsOf<AdamW>& in = tensors.in;
  const OutputsOf<AdamW>& out = tensors.out;
  const StepScalars scalars(optimizer, tensors);
  const Coefficients<double> k = scalars.coefficients<double>();
  for (size_t i = 0; i < in.weights.size(); ++i) {
    for_each_index(in.weights[i].layout.shape(), [&](const Dims& at) {
      const auto get = [&](List<ConstTensorND> list) {
        return list.empty() ? 0 : load_number(list[i], at);
      };
      const auto set = [&](List<TensorND> list, double value) {
        if (!list.empty()) store_as(list[i], at, value);
      };
      double w = get(in.weights);
      double m = get(in.momenta);
      double v = get(in.variances);
      if (!scalars.skips()) {
        const double grad = get(in.grads);
        optimizer.is_adam ? scalar::adamw_step(k, grad, w, m, v) : scalar::sgd_step(k, grad, w, m);
      }
      set(out.new_weights, w);
      set(out.new_momenta, m);
      set(out.new_variances, v);
      set(out.copies, optimizer.dtype == DType::f32 ? static_cast<float>(w) : w);
    });
  }
  scalars.count_step();
}

template <class Op>
void optimize(const Call<Op>& call) {
  update_weights(call.problem, Tensors<AdamW>(call));
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Sgd> kernel_table<Sgd, Backend::naive>() {
  return naive::only_kernel<Sgd, naive::optimize>;
}

template <>
KernelTable<AdamW> kernel_table<AdamW, Backend::naive>() {
  return naive::only_kernel<AdamW, naive::optimize>;
}

}  // namespace tenon::detail
