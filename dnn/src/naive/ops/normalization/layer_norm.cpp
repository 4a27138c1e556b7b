#include "common/ops/normalization/layer_norm.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

AxisSet row_axes(const RowNorm& norm) { return ~AxisSet() << norm.axis; }

void normalize_rows(const RowNorm& norm, const Tensors<LayerNorm>& tensors) {
  const InputsOf<LayerNorm>& in = tensors.in;
  const OutputsOf<LayerNorm>& out = tensors.out;
  const auto x = [&](const Dims& at) {
    return load_number(in.src, at) + load_or(in.residual, at, 0);
  };
  for_each_subspace(in.src.layout.shape(), row_axes(norm), [&](const Subspace& row) {
    const Moments moments = row.moments(x, norm.centered);
    const double mean = moments.mean;
    const double rstd = moments.rstd(norm.eps);
    if (norm.centered) store_as(out.mean, row.origin, mean);
    store_as(out.rstd, row.origin, rstd);
    row.for_each([&](const Dims& at) {
      const Dims column(at.from(norm.axis));
      const double value = x(at);
      store_if(out.sum, at, value);
      store_as(out.dst, at,
               (value - mean) * rstd * load_or(in.weight, column, 1) + load_or(in.bias, column, 0));
    });
  });
}

void differentiate_rows(const RowNorm& norm, const Tensors<LayerNormBackward>& tensors) {
  const InputsOf<LayerNormBackward>& in = tensors.in;
  const OutputsOf<LayerNormBackward>& out = tensors.out;
  const Shape& shape = in.src.layout.shape();
  const auto of_row = [&](const ConstTensorND& statistic, const Dims& at) {
    return load_number(statistic.broadcast(shape), at);
  };
  const auto standard = [&](const Dims& at) {
    return (load_number(in.src, at) - (norm.centered ? of_row(in.mean, at) : 0)) *
           of_row(in.rstd, at);
  };
  const auto grad = [&](const Dims& at) { return load_number(in.grad_dst, at); };
  const auto weighted = [&](const Dims& at) {
    return grad(at) * load_or(in.weight, Dims(at.from(norm.axis)), 1);
  };

  for_each_subspace(shape, ~row_axes(norm), [&](const Subspace& column) {
    const Dims to = column.kept_coordinates();
    const double of_weight = column.sum([&](const Dims& at) { return grad(at) * standard(at); });
    store_if(out.grad_weight, to, load_or(in.weight_addend, to, 0) + of_weight);
    store_if(out.grad_bias, to, load_or(in.bias_addend, to, 0) + column.sum(grad));
  });
  for_each_subspace(shape, row_axes(norm), [&](const Subspace& row) {
    const double shift = norm.centered ? row.mean(weighted) : 0;
    const double slope = row.mean([&](const Dims& at) { return weighted(at) * standard(at); });
    row.for_each([&](const Dims& at) {
      const double own = of_row(in.rstd, at) * (weighted(at) - shift - standard(at) * slope);
      store_as(out.grad_src, at, own + load_or(in.grad_sum, at, 0));
    });
  });
}

template <class Op>
void row_norm(const Call<Op>& call) {
  normalize_rows(call.problem, Tensors<LayerNorm>(call));
}

template <class Op>
void row_norm_backward(const Call<Op>& call) {
  differentiate_rows(call.problem, Tensors<LayerNormBackward>(call));
}

}  // namespace
}  // namespace naive

template <>
KernelTable<LayerNorm> kernel_table<LayerNorm, Backend::naive>() {
  return naive::only_kernel<LayerNorm, naive::row_norm>;
}

template <>
KernelTable<RmsNorm> kernel_table<RmsNorm, Backend::naive>() {
  return naive::only_kernel<RmsNorm, naive::row_norm>;
}

template <>
KernelTable<LayerNormBackward> kernel_table<LayerNormBackward, Backend::naive>() {
  return naive::only_kernel<LayerNormBackward, naive::row_norm_backward>;
}

template <>
KernelTable<RmsNormBackward> kernel_table<RmsNormBackward, Backend::naive>() {
  return naive::only_kernel<RmsNormBackward, naive::row_norm_backward>;
}

}  // namespace tenon::detail
