#include "common/ops/convolution/convolution.h"

#include "common/math/mode_formulas.h"
#include "common/plans/spatial.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// An offset, in elements, into each of the three tensors.
struct Offsets {
  int64_t left = 0, right = 0, result = 0;
};

/// Calls `f(pixel of src, tap of weight, pixel of dst)` for every tap of every window that does not
/// fall on padding. The first two coordinates of each are 0.
void for_each_tap(const ConvolutionForm& form,
                  FunctionRef<void(const Dims&, const Dims&, const Dims&)> f) {
  const Sliding& sliding = form.sliding;
  const Shape window = form.weight().shape().with(0, 1).with(1, 1);
  for_each_index(form.dst().shape().with(0, 1).with(1, 1), [&](const Dims& of_dst) {
    Dims of_src = of_dst;
    for_each_index(window, [&](const Dims& tap) {
      for (int axis = 2; axis < tap.size(); ++axis) {
        of_src[axis] = of_dst[axis] * sliding.stride[axis - 2] +
                       tap[axis] * sliding.dilation[axis - 2] - sliding.before[axis - 2];
        if (!is_inside(of_src[axis], form.src().shape()[axis])) return;
      }
      f(of_src, tap, of_dst);
    });
  });
}

/// Adds every product to its place in `sums`, which has the layout of the form's result.
template <class T>
void add_products(const ConvolutionForm& form, const T* left, const T* right, double* sums) {
  const Strides& src = form.src().strides();
  const Strides& weight = form.weight().strides();
  const Strides& dst = form.dst().strides();
  const int64_t samples = form.dst().shape()[0];
  const int64_t filters = form.weight().shape()[0] / form.sliding.groups;
  const int64_t channels = form.weight().shape()[1];
  Offsets next;  // From one channel of a group to the next.
  form.src_in(next) = src[1];
  form.weight_in(next) = weight[1];

  for_each_tap(form, [&](const Dims& of_src, const Dims& tap, const Dims& of_dst) {
    const int64_t in_src = form.src().offset_of(of_src);
    const int64_t in_weight = form.weight().offset_of(tap);
    const int64_t in_dst = form.dst().offset_of(of_dst);
    for (int64_t n = 0; n < samples; ++n) {
      for (int64_t group = 0; group < form.sliding.groups; ++group) {
        for (int64_t o = group * filters; o < (group + 1) * filters; ++o) {
          Offsets at;
          form.src_in(at) = in_src + n * src[0] + group * channels * src[1];
          form.weight_in(at) = in_weight + o * weight[0];
          form.dst_in(at) = in_dst + n * dst[0] + o * dst[1];
          if (form.direction == Direction::forward) {
            sums[at.result] +=
                dot(left + at.left, next.left, right + at.right, next.right, channels);
            continue;
          }
          const double gradient = widen(left[at.left]);
          for (int64_t c = 0; c < channels; ++c)
            sums[at.result + c * next.result] += gradient * widen(right[at.right + c * next.right]);
        }
      }
    }
  });
}

void convolve(const Convolving& problem) {
  ConvolutionForm form(problem);
  const TensorLayout rows = form.whole.result =
      channels_last(problem.output.layout.shape(), DType::u8);
  Scratch<double> sums(rows.numel());
  if (!problem.is_empty()) {
    visit_float(problem.dtype(), [&]<class T>(T) {
      add_products(form, problem.left.as<T>(), problem.right.as<T>(), sums.data());
    });
  }
  Dims channel = Dims::filled(rows.rank() - 1, 0);
  for_each_index(rows.shape(), [&](const Dims& at) {
    channel[0] = at[1];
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
