#include "common/ops/image/roi_align.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

/// Calls `f(coordinates in the image, weight)` for each tap of the bin at [box, channel, y, x].
void for_each_bin_tap(const BoxAlignment& problem, const ConstTensorND& boxes, const Dims& at,
                      FunctionRef<void(const Dims&, double)> f) {
  std::array<double, 5> row;
  for (int64_t i = 0; i < 5; ++i) row[i] = load_number(boxes, {at[0], i});
  const BoxBins box = problem.bins_of({{row.data(), DType::f64}}, 0);
  box.down.for_each_tap(static_cast<int32_t>(at[2]), [&](int64_t y, double y_weight) {
    box.across.for_each_tap(static_cast<int32_t>(at[3]), [&](int64_t x, double x_weight) {
      f({box.sample, at[1], y, x}, y_weight * x_weight);
    });
  });
}

void roi_align(const Call<RoiAlign>& call) {
  for_each_index(call.out.dst.layout.shape(), [&](const Dims& to) {
    double sum = 0;
    for_each_bin_tap(call.problem, call.in.boxes, to, [&](const Dims& from, double weight) {
      sum += weight * load_number(call.in.src, from);
    });
    store_as(call.out.dst, to, sum);
  });
  check_batch_indices(call.problem.rule, call.in.boxes);
}

void roi_align_backward(const Call<RoiAlignBackward>& call) {
  fill_with_zeros(call.out.grad_src);
  Totals<double> totals(call.out.grad_src, Reduction::add);
  for_each_index(call.in.grad_dst.layout.shape(), [&](const Dims& from) {
    const double grad = load_number(call.in.grad_dst, from);
    for_each_bin_tap(call.problem, call.in.boxes, from,
                     [&](const Dims& to, double weight) { totals.fold(to, weight * grad); });
  });
  totals.store();
  check_batch_indices(call.problem.rule, call.in.boxes);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<RoiAlign> kernel_table<RoiAlign, Backend::naive>() {
  return naive::only_kernel<RoiAlign, naive::roi_align>;
}

template <>
KernelTable<RoiAlignBackward> kernel_table<RoiAlignBackward, Backend::naive>() {
  return naive::only_kernel<RoiAlignBackward, naive::roi_align_backward>;
}

}  // namespace tenon::detail
