#include "common/ops/image/affine_grid.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

/// (x, y, 1) for the point of a grid at [n, row, column].
std::array<double, 3> homogeneous_centre(const GridBatch& grids, const Dims& at) {
  return {grids.x.centre<double>(at[2]), grids.y.centre<double>(at[1]), 1};
}

void affine_grid(const Call<AffineGrid>& call) {
  for_each_index(call.out.grid.layout.shape(), [&](const Dims& at) {
    const std::array<double, 3> centre = homogeneous_centre(call.problem, at);
    double sum = 0;
    for (int k = 0; k < 3; ++k) sum += load_number(call.in.theta, {at[0], at[3], k}) * centre[k];
    store_as(call.out.grid, at, sum);
  });
}

void affine_grid_backward(const Call<AffineGridBackward>& call) {
  fill_with_zeros(call.out.grad_theta);
  Totals<double> totals(call.out.grad_theta, Reduction::add);
  for_each_index(call.in.grad_grid.layout.shape(), [&](const Dims& at) {
    const std::array<double, 3> centre = homogeneous_centre(call.problem, at);
    for (int k = 0; k < 3; ++k)
      totals.fold({at[0], at[3], k}, load_number(call.in.grad_grid, at) * centre[k]);
  });
  totals.store();
}

}  // namespace
}  // namespace naive

template <>
KernelTable<AffineGrid> kernel_table<AffineGrid, Backend::naive>() {
  return naive::only_kernel<AffineGrid, naive::affine_grid>;
}

template <>
KernelTable<AffineGridBackward> kernel_table<AffineGridBackward, Backend::naive>() {
  return naive::only_kernel<AffineGridBackward, naive::affine_grid_backward>;
}

}  // namespace tenon::detail
