#include "common/dense/convolution.h"

#include "common/formulas.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// The coordinates that one product joins.
struct Product {
  Dims left, right, result;
};

/// Calls `f` for every tap of every element of dst that does not fall on padding.
void for_each_product(const ConvolutionForm& form, FunctionRef<void(const Product&)> f) {
  const Sliding& sliding = form.sliding;
  const Shape& weight = form.weight().shape();
  Product product;
  for_each_index(form.dst().shape(), [&](const Dims& of_dst) {
    const int64_t group = of_dst[1] / (weight[0] / sliding.groups);
    form.dst_in(product) = of_dst;
    for_each_index(weight.with(0, 1), [&](const Dims& tap) {
      Dims& of_src = form.src_in(product) = of_dst.with(1, group * weight[1] + tap[1]);
      for (int axis = 2; axis < tap.size(); ++axis) {
        of_src[axis] = of_dst[axis] * sliding.stride[axis - 2] +
                       tap[axis] * sliding.dilation[axis - 2] - sliding.before[axis - 2];
        if (!is_inside(of_src[axis], form.src().shape()[axis])) return;
      }
      form.weight_in(product) = tap.with(0, of_dst[1]);
      f(product);
    });
  });
}

void convolve(const Convolving& problem) {
  const TensorLayout rows(problem.output.layout.shape(), DType::u8);
  std::vector<double> sums(rows.numel());
  if (!problem.is_empty()) {
    for_each_product(ConvolutionForm(problem), [&](const Product& at) {
      sums[rows.offset_of(at.result)] +=
          load_number(problem.left, at.left) * load_number(problem.right, at.right);
    });
  }
  for_each_index(rows.shape(), [&](const Dims& at) {
    const Dims channel = Dims::filled(at.size() - 1, 0).with(0, at[1]);
    const double sum = sums[rows.offset_of(at)] + load_or(problem.bias, channel, 0) +
                       load_or(problem.addend, at, 0);
    store_as(problem.output, at, scalar::evaluate(problem.activation, sum, 0.0, 0.0));
  });
}

template <class Op>
void convolution(const Call<Op>& call) {
  convolve(call.problem);
}

void filter_gradients(const Call<ConvolutionBackwardFilter>& call) {
  convolve(call.problem);
  if (!call.out.grad_bias) return;
  const ConstTensorND& grad_dst = call.in.grad_dst;
  for_each_subspace(
      grad_dst.layout.shape(), AxisSet().set().reset(1), [&](const Subspace& channel) {
        const Dims at = {channel.origin[1]};
        store_as(*call.out.grad_bias, at,
                 load_or(call.in.bias_addend, at, 0) +
                     channel.sum([&](const Dims& i) { return load_number(grad_dst, i); }));
      });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Convolution> kernel_table<Convolution, Backend::naive>() {
  return naive::only_kernel<Convolution, naive::convolution<Convolution>>;
}

template <>
KernelTable<ConvolutionBackwardData> kernel_table<ConvolutionBackwardData, Backend::naive>() {
  return naive::only_kernel<ConvolutionBackwardData, naive::convolution<ConvolutionBackwardData>>;
}

template <>
KernelTable<ConvolutionBackwardFilter> kernel_table<ConvolutionBackwardFilter, Backend::naive>() {
  return naive::only_kernel<ConvolutionBackwardFilter, naive::filter_gradients>;
}

}  // namespace tenon::detail
