#include "common/ops/convolution/deformable_convolution.h"

#include <functional>

#include "naive/sampling.h"

namespace tenon::detail {
namespace naive {
namespace {

/// One tap of one window, in one channel of src.
struct DeformedTap {
  const PointInPlane& point;
  Dims of_mask;  ///< Its offsets are at twice that channel, and at the next.
  int64_t channel;
  Dims of_weight;  ///< For the first filter of the channel's group.
  double factor;

  Dims of_offset(int axis) const { return of_mask.with(1, 2 * of_mask[1] + axis); }
};

/// Calls `f(DeformedTap)` for all of them.
template <class F>
void for_each_deformed_tap(const Deforming& problem, const F& f) {
  const InputsOf<DeformableConvolution>& in = problem.in;
  const WindowOrigins::Axis& y = problem.origins.y;
  const WindowOrigins::Axis& x = problem.origins.x;
  const int64_t sharing = problem.channels / problem.offset_groups;
  const int64_t grouped = problem.channels / problem.groups;
  if (problem.channels == 0 || problem.filters == 0) return;
  const Shape taps = {problem.images, problem.offset_groups * problem.taps(), problem.rows,
                      problem.origins.columns};
  for_each_index(taps, [&](const Dims& at) {
    const int64_t tap_row = at[1] / x.taps % y.taps;
    const int64_t tap_column = at[1] % x.taps;
    const auto along = [&](int axis, int64_t origin) {
      const double offset = finite_coordinate(load_number(in.offset, at.with(1, 2 * at[1] + axis)));
      return taps_at(GridSample::Mode::linear, static_cast<double>(origin) + offset,
                     in.src.layout.shape()[2 + axis], std::identity());
    };
    const PointInPlane point{along(1, x.pixel(at[3], tap_column)),
                             along(0, y.pixel(at[2], tap_row))};
    const double factor = in.mask ? load_number(*in.mask, at) : 1;
    const int64_t first = at[1] / problem.taps() * sharing;
    for (int64_t c = first; c < first + sharing; ++c) {
      const int64_t filter = c / grouped * (problem.filters / problem.groups);
      f(DeformedTap{point, at, c, {filter, c % grouped, tap_row, tap_column}, factor});
    }
  });
}

/// Calls `f(place in weight, place in dst)` for each filter that sees a tap.
template <class F>
void for_each_filter(const Deforming& problem, const DeformedTap& tap, const F& f) {
  const int64_t first = tap.of_weight[0];
  for (int64_t o = first; o < first + problem.filters / problem.groups; ++o)
    f(tap.of_weight.with(0, o), tap.of_mask.with(1, o));
}

void deformable_convolution(const Call<DeformableConvolution>& call) {
  const InputsOf<DeformableConvolution>& in = call.in;
  std::optional<Totals<double>> dst = totals_of(call.problem.dst);
  for_each_deformed_tap(call.problem, [&](const DeformedTap& tap) {
    const double value = tap.factor * tap.point.read(in.src, tap.of_mask[0], tap.channel).value;
    for_each_filter(call.problem, tap, [&](const Dims& of_weight, const Dims& of_dst) {
      dst->fold(of_dst, load_number(in.weight, of_weight) * value);
    });
  });
  if (in.bias) {
    for_each_index(call.out.dst.layout.shape(),
                   [&](const Dims& at) { dst->fold(at, load_number(*in.bias, {at[1]})); });
  }
  dst->store();
}

void deformable_convolution_backward(const Call<DeformableConvolutionBackward>& call) {
  const InputsOf<DeformableConvolutionBackward>& in = call.in;
  std::optional<Totals<double>> src = totals_of(call.out.grad_src);
  std::optional<Totals<double>> offset = totals_of(call.out.grad_offset);
  std::optional<Totals<double>> weight = totals_of(call.out.grad_weight);
  std::optional<Totals<double>> mask = totals_of(call.out.grad_mask);
  std::optional<Totals<double>> bias = totals_of(call.out.grad_bias);
  for_each_deformed_tap(call.problem, [&](const DeformedTap& tap) {
    const PointInPlane::Sample sample = tap.point.read(in.src, tap.of_mask[0], tap.channel);
    double grad = 0;  // For the sample times its factor.
    for_each_filter(call.problem, tap, [&](const Dims& of_weight, const Dims& of_dst) {
      const double grad_dst = load_number(in.grad_dst, of_dst);
      grad += grad_dst * load_number(in.weight, of_weight);
      if (weight) weight->fold(of_weight, grad_dst * tap.factor * sample.value);
    });
    if (src) tap.point.spread(grad * tap.factor, *src, tap.of_mask[0], tap.channel);
    if (offset) offset->fold(tap.of_offset(0), grad * tap.factor * sample.by_y);
    if (offset) offset->fold(tap.of_offset(1), grad * tap.factor * sample.by_x);
    if (mask) mask->fold(tap.of_mask, grad * sample.value);
  });
  if (bias) {
    for_each_index(in.grad_dst.layout.shape(),
                   [&](const Dims& at) { bias->fold({at[1]}, load_number(in.grad_dst, at)); });
  }
  for (const auto* const totals : {&src, &offset, &weight, &mask, &bias}) {
    if (*totals) (*totals)->store();
  }
}

}  // namespace
}  // namespace naive

template <>
KernelTable<DeformableConvolution> kernel_table<DeformableConvolution, Backend::naive>() {
  return naive::only_kernel<DeformableConvolution, naive::deformable_convolution>;
}

template <>
KernelTable<DeformableConvolutionBackward>
kernel_table<DeformableConvolutionBackward, Backend::naive>() {
  return naive::only_kernel<DeformableConvolutionBackward, naive::deformable_convolution_backward>;
}

}  // namespace tenon::detail
