#include "common/ops/optimizer/optimizer.h"

#include "common/math/formulas.h"
#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

/// The values of one element.
struct ElementState {
  double grad, w, m, v;

  ElementState(const InputsOf<AdamW>& in, size_t item, const Dims& at) {
    const auto get = [&](List<ConstTensorND> list) {
      return list.empty() ? 0 : load_number(list[item], at);
    };
    grad = get(in.grads);
    w = get(in.weights);
    m = get(in.momenta);
    v = get(in.variances);
  }
};

double trust_in(const InputsOf<AdamW>& in, size_t item, const StepScalars& scalars) {
  double of_weights = 0;
  double of_updates = 0;
  for_each_index(in.weights[item].layout.shape(), [&](const Dims& at) {
    ElementState x(in, item, at);
    of_weights += x.w * x.w;
    of_updates +=
        std::pow(scalar::adamw_update(scalars.coefficients<double>(1), x.grad, x.w, x.m, x.v), 2);
  });
  return trust_ratio(of_weights, of_updates);
}

void update_weights(const Optimizer& optimizer, const Tensors<AdamW>& tensors) {
  const InputsOf<AdamW>& in = tensors.in;
  const OutputsOf<AdamW>& out = tensors.out;
  const StepScalars scalars(optimizer, in, out.new_step);
  for (size_t i = 0; i < in.weights.size(); ++i) {
    const Shape& shape = in.weights[i].layout.shape();
    const TensorLayout in_memory = in.weights[i].layout.dense_like(shape, DType::u8);
    Coefficients<double> k = scalars.coefficients<double>();
    if (optimizer.is_lamb) k.scale_rate(trust_in(in, i, scalars));
    for_each_index(shape, [&](const Dims& at) {
      const auto set = [&](List<TensorND> list, double& value, Dither::Role role) {
        if (list.empty()) return;
        if (optimizer.seed && list[i].layout.dtype() == DType::bf16) {
          const int64_t place = in_memory.offset_of(at);
          value =
              Dither::round(static_cast<float>(value),
                            scalars.philox()[Dither::block_of(i, place)].words[place % 4], role);
        }
        store_as(list[i], at, value);
      };
      ElementState x(in, i, at);
      if (!scalars.skips())
        optimizer.is_adam ? scalar::adamw_step(k, x.grad, x.w, x.m, x.v)
                          : scalar::sgd_step(k, x.grad, x.w, x.m);
      set(out.new_weights, x.w, Dither::kWeight);
      set(out.new_momenta, x.m, Dither::kMomentum);
      set(out.new_variances, x.v, Dither::kVariance);
      if (!out.copies.empty())
        store_as(out.copies[i], at, optimizer.dtype == DType::f32 ? static_cast<float>(x.w) : x.w);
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

template <>
KernelTable<Lamb> kernel_table<Lamb, Backend::naive>() {
  return naive::only_kernel<Lamb, naive::optimize>;
}

}  // namespace tenon::detail
