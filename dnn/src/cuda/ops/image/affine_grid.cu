#include "common/ops/image/affine_grid.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/vectors.cuh"

// In both directions a thread takes 16 bytes of one image's grid at a time, which are a few
// neighbouring points. It divides once to find the first, and steps to the others.
//
// For the gradient, a block sums a fixed part of an image. A warp then adds up the parts of each
// element of theta, in a second launch.

namespace tenon::detail {
namespace cuda {
namespace {

/// The vectors of one image's grid, in the Format F.
template <class F>
struct GridVectors {
  using W = typename F::W;

  GridAxis y, x;
  Divider<uint64_t> columns;
  int64_t elements, count;

  explicit GridVectors(const GridBatch& grids)
      : y(grids.y),
        x(grids.x),
        columns(grids.x.extent),
        elements(2 * grids.points()),
        count(ceil_div(elements, F::kLanes)) {}

  __device__ Slot slot(int64_t image, int64_t vector) const {
    return {image * elements + vector * F::kLanes,
            lanes_within<F::kLanes>(vector * F::kLanes, elements)};
  }

  /// Calls `f(lane of the point's x, centre's x, centre's y)` for the points of a vector.
  template <class Body>
  __device__ void for_each_point(int64_t vector, const Body& f) const {
    auto row = static_cast<uint64_t>(vector * F::kLanes / 2);
    auto column = static_cast<int64_t>(columns.split(row));
    W centre = y.centre<W>(static_cast<int64_t>(row));
#pragma unroll
    for (int i = 0; i < F::kLanes; i += 2) {
      f(i, x.centre<W>(column), centre);
      if (++column < x.extent) continue;
      column = 0;
      centre = y.centre<W>(static_cast<int64_t>(++row));
    }
  }
};

template <class F>
__global__ void __launch_bounds__(kThreads)
    affine_grid_kernel(const __grid_constant__ GridVectors<F> vectors, Divider<uint64_t> per_image,
                       int64_t tasks, ConstArray thetas, Array grid) {
  using W = typename F::W;
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    auto quotient = static_cast<uint64_t>(task);
    const auto vector = static_cast<int64_t>(per_image.split(quotient));
    const auto image = static_cast<int64_t>(quotient);
    W theta[6];
#pragma unroll
    for (int k = 0; k < 6; ++k) theta[k] = thetas.get<W>(6 * image + k);
    typename F::Values values;
    vectors.for_each_point(vector, [&](int i, W x, W y) {
      values[i] = theta[0] * x + (theta[1] * y + theta[2]);
      values[i + 1] = theta[3] * x + (theta[4] * y + theta[5]);
    });
    F::store(grid, vectors.slot(image, vector), values);
  }
}

void affine_grid(const Call<AffineGrid>& call) {
  if (call.out.grid.layout.empty()) return;
  const CudaDevice& gpu = gpu_of(call.device);
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    const GridVectors<Format<T>> vectors(call.problem);
    const int64_t tasks = call.problem.images * vectors.count;
    launch(gpu, affine_grid_kernel<Format<T>>, grid_for(gpu, tasks), vectors,
           Divider<uint64_t>(vectors.count), tasks, call.in.theta, call.out.grid);
  });
}

/// The sums of the parts of all images: [images, parts, 6].
struct ThetaParts {
  static constexpr int64_t kVectors = 8 * int64_t{kThreads};  // In a part.

  int64_t images, parts;
  double* sums;

  ThetaParts(const GridBatch& grids, const Device& /*device*/, Arena& arena)
      : images(grids.images),
        parts(ceil_div(2 * grids.points() * size_of(grids.dtype), 16 * kVectors)),
        sums(arena.take<double>(images * parts, 6)) {}
};

template <class F>
__global__ void __launch_bounds__(kThreads)
    theta_parts_kernel(const __grid_constant__ GridVectors<F> vectors, ThetaParts parts,
                       Divider<uint64_t> per_image, ConstArray grads) {
  using W = typename F::W;
  for (int64_t task = blockIdx.x; task < parts.images * parts.parts; task += gridDim.x) {
    auto image = static_cast<uint64_t>(task);
    const int64_t first = static_cast<int64_t>(per_image.split(image)) * ThetaParts::kVectors;
    const int64_t end = std::min(first + ThetaParts::kVectors, vectors.count);
    W sums[6] = {};
#pragma unroll 2
    for (int64_t vector = first + thread_in_block(); vector < end; vector += block_threads()) {
      const auto grad = F::load(grads, vectors.slot(static_cast<int64_t>(image), vector));
      vectors.for_each_point(vector, [&](int i, W x, W y) {
#pragma unroll
        for (int k = 0; k < 6; ++k)
          sums[k] += grad[i + k / 3] * (k % 3 == 0 ? x : k % 3 == 1 ? y : 1);
      });
    }
#pragma unroll
    for (int k = 0; k < 6; ++k) {
      const W sum = block_sum(sums[k]);
      if (thread_in_block() == 0) parts.sums[6 * task + k] = sum;
    }
  }
}

__global__ void __launch_bounds__(kThreads) grad_theta_kernel(ThetaParts parts, Array grad_theta) {
  for (int64_t i = thread_in_grid() / kWarp; i < 6 * parts.images; i += grid_threads() / kWarp) {
    double sum = 0;
    for (int64_t part = lane(); part < parts.parts; part += kWarp)
      sum += parts.sums[6 * (i / 6 * parts.parts + part) + i % 6];
    sum = warp_sum(sum);
    if (lane() == 0) grad_theta.set(i, sum);
  }
}

void affine_grid_backward(const Call<AffineGridBackward>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  if (call.in.grad_grid.layout.empty()) return gpu.clear(call.out.grad_theta);
  const auto parts = call.scratch<ThetaParts>();
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    const GridVectors<Format<T>> vectors(call.problem);
    Grid grid = grid_for(gpu, parts.images * parts.parts, 1);
    grid.threads = std::max(power_of_two_for(ceil_div(vectors.count, 4), kThreads), kWarp);
    launch(gpu, theta_parts_kernel<Format<T>>, grid, vectors, parts, Divider<uint64_t>(parts.parts),
           call.in.grad_grid);
  });
  launch(gpu, grad_theta_kernel, grid_for(gpu, 6 * parts.images, kThreads / kWarp), parts,
         call.out.grad_theta);
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<AffineGrid> kernel_table<AffineGrid, Backend::cuda>() {
  static constexpr Kernel<AffineGrid> kTable[] = {
      {.name = "cuda.vectors", .packing = kAffineGridPacking, .run = cuda::affine_grid}};
  return kTable;
}

template <>
KernelTable<AffineGridBackward> kernel_table<AffineGridBackward, Backend::cuda>() {
  static constexpr Kernel<AffineGridBackward> kTable[] = {{.name = "cuda.parts",
                                                           .packing = kAffineGridPacking,
                                                           .workspace = reserve<cuda::ThetaParts>,
                                                           .run = cuda::affine_grid_backward}};
  return kTable;
}

}  // namespace tenon::detail
