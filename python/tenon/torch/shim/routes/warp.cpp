// Routes for sampling images at a grid, in two dimensions. PyTorch's results are always row-major.
//
// The gradient of `affine_grid` cannot be routed: autograd takes it apart into a product first.

#include "../routes.h"

namespace tenon::shim::warp {
namespace {

/// For a GPU, the image's gradient sorts where PyTorch uses atomics. It is repeatable, but slower.
constexpr Rule kSampling{1 << 11, 1 << 20};
constexpr Rule kSamplingGradient{1 << 11, rules::kNever};
/// The arguments say nothing of the size of the grid. PyTorch takes a dozen calls for any.
constexpr Rule kAffineGrid{1, 1};

/// Nothing for arguments that PyTorch would refuse, and that Tenon would not.
std::optional<GridSample> sampling_for(const Tensor& x, const Tensor& grid, int64_t mode,
                                       int64_t padding, bool align_corners) {
  using enum GridSample::Mode;
  constexpr std::array kModes = {linear, nearest, cubic};
  if (x.dim() != 4 || grid.dim() != 4 || !have_one_dtype(x, grid)) return {};
  if (mode < 0 || mode > 2 || padding < 0 || padding > 2) return {};
  return GridSample{kModes[mode], static_cast<GridSample::Padding>(padding), align_corners};
}

/// Whether PyTorch's kernel for the CPU is as fast. It has vectors for f32 and f64, and it takes
/// any strides, where Tenon must transpose a channels-last image or its result.
bool is_as_fast_in_pytorch(const Call& call, const GridSample& op, const Tensor& x,
                           const Tensor& grid) {
  if (call.always() || !x.is_cpu() || x.element_size() == 2 || op.mode == GridSample::Mode::cubic)
    return false;
  const bool is_sparse = grid.size(1) * grid.size(2) < x.size(2) * x.size(3) / 4;
  if (op.mode == GridSample::Mode::nearest) return is_sparse || x.size(1) < 8;
  return !x.is_contiguous() &&
         (x.size(1) < 4 || grid.size(1) * grid.size(2) < x.size(2) * x.size(3) / 32);
}

Result<Tensor> sample(const Call& call, const Tensor& x, const Tensor& grid, int64_t mode,
                      int64_t padding, bool align_corners) {
  const std::optional<GridSample> op = sampling_for(x, grid, mode, padding, align_corners);
  if (!op) return Decline::arguments;
  if (is_as_fast_in_pytorch(call, *op, x, grid)) return Decline::slower;
  const Tensor y = call.result({x.size(0), x.size(1), grid.size(1), grid.size(2)}, x.scalar_type());
  call.run(*op, {input(x), input(grid)}, {output(y)});
  return y;
}

/// PyTorch gives the grid's gradient whether or not it is wanted.
Result<TwoTensors> sample_gradients(const Call& call, const Tensor& grad, const Tensor& x,
                                    const Tensor& grid, int64_t mode, int64_t padding,
                                    bool align_corners, std::array<bool, 2> wanted) {
  const std::optional<GridSample> op = sampling_for(x, grid, mode, padding, align_corners);
  if (!op || (!wanted[0] && call.destination() != nullptr)) return Decline::arguments;
  if (!x.is_contiguous() && is_as_fast_in_pytorch(call, *op, x, grid)) return Decline::slower;
  const Tensor grad_x = wanted[0] ? call.result(x.sizes(), x.scalar_type()) : Tensor();
  const Tensor grad_grid = call.second_result(grid.sizes(), grid.scalar_type());
  call.run(GridSampleBackward{op->mode, op->padding, align_corners},
           {input(grad), input(x), input(grid)}, {optional_output(grad_x), output(grad_grid)});
  return TwoTensors(grad_x, grad_grid);
}

Result<Tensor> affine_grid(const Call& call, const Tensor& theta, IntArrayRef size,
                           bool align_corners) {
  if (size.size() != 4 || std::ranges::min(size) < 1) return Decline::arguments;
  const Tensor grid = call.result({size[0], size[2], size[3], 2}, theta.scalar_type());
  call.run(AffineGrid{{size[2], size[3]}, align_corners}, {input(theta)}, {output(grid)});
  return grid;
}

}  // namespace

void add_routes(Table& table) {
  table.add<sample, ops::grid_sampler_2d, ops::grid_sampler_2d_out>(kSampling);
  table.add<sample_gradients, ops::grid_sampler_2d_backward, ops::grid_sampler_2d_backward_out>(
      kSamplingGradient);
  table.add<affine_grid, ops::affine_grid_generator, ops::affine_grid_generator_out>(kAffineGrid);
}

}  // namespace tenon::shim::warp
