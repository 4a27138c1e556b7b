#include "common/ops/image/grid_sample.h"

#include "naive/sampling.h"

namespace tenon::detail {
namespace naive {
namespace {

/// Reflects `x` about `low` and `high` until it lies between them, and `rate` with it.
double reflect_between(double x, double low, double high, double& rate) {
  const double span = high - low;
  if (span == 0) return low;
  const double within = std::remainder(x - low, 2 * span);  // From -span to span.
  if (within < 0) rate = -rate;
  return low + std::abs(within);
}

/// The taps of one coordinate of the grid, with their slopes by that coordinate.
Scratch<AxisTap> grid_taps(const GridSample& op, double coordinate, int64_t extent) {
  const bool reflects = op.padding == GridSample::Padding::reflection;
  const auto last = static_cast<double>(extent - 1);
  const double low = op.align_corners ? 0 : -0.5;  // The positions of -1 and 1.
  const double high = last - low;
  double rate = (high - low) / 2;
  coordinate = finite_coordinate(coordinate);
  if (reflects) coordinate = std::fmod(coordinate, 4);
  double position = low + (coordinate + 1) * rate;
  const auto pad = [&](double x, double& slope) {
    if (op.padding == GridSample::Padding::zeros) return x;
    if (reflects) x = reflect_between(x, low, high, slope);
    if (x <= 0 || x >= last) slope = 0;
    return std::clamp(x, 0.0, last);
  };
  // The cubic pads each of its taps. The other filters bring the point itself inside.
  const bool is_cubic = op.mode == GridSample::Mode::cubic;
  if (!is_cubic && !std::isnan(position)) position = pad(position, rate);
  Scratch<AxisTap> taps = taps_at(op.mode, position, extent, [&](double pixel) {
    double unused = 0;
    return is_cubic ? pad(pixel, unused) : pixel;
  });
  for (AxisTap& tap : taps) tap.slope *= rate;
  return taps;
}

/// Calls `f(n, row, column, point)`.
template <class F>
void for_each_grid_point(const Sampling& job, const F& f) {
  const ConstTensorND& grid = job.coordinates;
  for_each_line(grid.layout, 3, [&](const Dims& at) {
    f(at[0], at[1], at[2],
      PointInPlane{grid_taps(job.filter, load_number(grid, at), job.width),
                   grid_taps(job.filter, load_number(grid, at.with(3, 1)), job.height)});
  });
}

void grid_sample(const Call<GridSample>& call) {
  if (call.out.dst.layout.empty()) return;
  for_each_grid_point(call.problem,
                      [&](int64_t n, int64_t i, int64_t j, const PointInPlane& point) {
                        for (int64_t c = 0; c < call.problem.channels; ++c)
                          store_as(call.out.dst, {n, c, i, j}, point.read(call.in.src, n, c).value);
                      });
}

void grid_sample_backward(const Call<GridSampleBackward>& call) {
  const std::optional<TensorND>& grad_grid = call.out.grad_grid;
  std::optional<Totals<double>> grad_src = totals_of(call.out.grad_src);
  if (grad_grid) fill_with_zeros(*grad_grid);
  if (call.in.grad_dst.layout.empty() || (!grad_src && !grad_grid)) return;
  for_each_grid_point(call.problem,
                      [&](int64_t n, int64_t i, int64_t j, const PointInPlane& point) {
                        double by_x = 0;
                        double by_y = 0;
                        for (int64_t c = 0; c < call.problem.channels; ++c) {
                          const double grad = load_number(call.in.grad_dst, {n, c, i, j});
                          const PointInPlane::Sample sample = point.read(call.in.src, n, c);
                          by_x += grad * sample.by_x;
                          by_y += grad * sample.by_y;
                          if (grad_src) point.spread(grad, *grad_src, n, c);
                        }
                        if (!grad_grid || call.param.mode == GridSample::Mode::nearest) return;
                        store_as(*grad_grid, {n, i, j, 0}, by_x);
                        store_as(*grad_grid, {n, i, j, 1}, by_y);
                      });
  if (grad_src) grad_src->store();
}

}  // namespace
}  // namespace naive

template <>
KernelTable<GridSample> kernel_table<GridSample, Backend::naive>() {
  return naive::only_kernel<GridSample, naive::grid_sample>;
}

template <>
KernelTable<GridSampleBackward> kernel_table<GridSampleBackward, Backend::naive>() {
  return naive::only_kernel<GridSampleBackward, naive::grid_sample_backward>;
}

}  // namespace tenon::detail
