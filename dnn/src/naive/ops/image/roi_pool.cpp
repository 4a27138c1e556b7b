#include "common/ops/image/roi_pool.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

/// Writes one element of the outputs.
template <class W>
void pool_bin(const Call<RoiPool>& call, const Dims& to) {
  const auto field = [&](int64_t i) { return load_as<W>(call.in.boxes, {to[0], i}); };
  const int64_t sample = batch_index_of(field(0));
  const auto grid = BinGrid<W>::of(call.problem, sample, {field(1), field(2), field(3), field(4)},
                                   static_cast<W>(call.param.spatial_scale));
  const PixelInterval rows = grid.rows[to[2]];
  const PixelInterval columns = grid.columns[to[3]];
  double largest = 0;
  int64_t index = -1;
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t x = columns.begin; x < columns.end; ++x) {
      const double value = load_number(call.in.src, {sample, to[1], y, x});
      if (index >= 0 && !is_less(largest, value)) continue;
      largest = value;
      index = y * call.problem.width + x;
    }
  }
  store_as(call.out.dst, to, largest);
  if (call.out.index) store_index(*call.out.index, to, index);
}

void roi_pool(const Call<RoiPool>& call) {
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    for_each_index(call.out.dst.layout.shape(), [&](const Dims& to) { pool_bin<W>(call, to); });
  });
  check_batch_indices(call.problem.rule, call.in.boxes);
}

void roi_pool_backward(const Call<RoiPoolBackward>& call) {
  const Problem<RoiPoolBackward>& problem = call.problem;
  fill_with_zeros(call.out.grad_src);
  Totals<double> totals(call.out.grad_src, Reduction::add);
  for_each_index(call.in.grad_dst.layout.shape(), [&](const Dims& from) {
    const int64_t sample = batch_index_of(load_number(call.in.boxes, {from[0], 0}));
    const int64_t pixel = load_index(call.in.index, from);
    if (!is_inside(sample, problem.samples) || !is_inside(pixel, problem.pixels())) return;
    totals.fold({sample, from[1], pixel / problem.width, pixel % problem.width},
                load_number(call.in.grad_dst, from));
  });
  totals.store();
  check_batch_indices(problem.rule, call.in.boxes);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<RoiPool> kernel_table<RoiPool, Backend::naive>() {
  return naive::only_kernel<RoiPool, naive::roi_pool>;
}

template <>
KernelTable<RoiPoolBackward> kernel_table<RoiPoolBackward, Backend::naive>() {
  return naive::only_kernel<RoiPoolBackward, naive::roi_pool_backward>;
}

}  // namespace tenon::detail
