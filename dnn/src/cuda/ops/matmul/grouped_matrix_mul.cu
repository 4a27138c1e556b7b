#include "common/ops/matmul/grouped_matrix_mul.h"
#include "cuda/device/faults.cuh"
#include "cuda/engines/tiles/tile.cuh"

// A block computes one tile of one group's product (see engines/tiles/tile.cuh). The host does not
// know the sizes of the groups, so it launches enough blocks for any offsets. Each block finds its
// own group by bisection, as `Segments::stretch` explains, and at most one in each group is idle.

namespace tenon::detail {
namespace cuda {
namespace {

struct GroupedJob {
  Segments groups;
  ConstMatrix a;
  GroupMatrices<const void> weights, biases;
  Matrix dst;
  int64_t depth, columns, across, tasks;
};

template <class W>
__global__ void __launch_bounds__(kThreads, 2)
    grouped_kernel(const __grid_constant__ GroupedJob job) {
  for (int64_t task = blockIdx.x; task < job.tasks; task += gridDim.x) {
    const Segments::Stretch stretch = job.groups.stretch(task / job.across, kTileSide);
    const RowRange rows = job.groups[stretch.segment].stretch(stretch.number, kTileSide);
    if (rows.empty()) continue;
    const int64_t column = task % job.across * kTileSide;
    const bool is_margin = job.groups.is_margin(stretch.segment);
    const ConstMatrix weight = job.weights[is_margin ? 0 : stretch.segment];
    const ConstMatrix bias = is_margin ? ConstMatrix() : job.biases[stretch.segment];
    const auto of_row = [&](int i, int64_t k) {
      return i < rows.size() ? job.a.get<W>(rows.begin + i, k) : 0;
    };
    const auto of_column = [&](int j, int64_t k) {
      return column + j < job.columns ? weight.get<W>(k, column + j) : 0;
    };
    Tile<W> tile;
    tile.add_product(0, is_margin ? 0 : job.depth, tile_operand(job.a.column_stride == 1, of_row),
                     tile_operand(weight.column_stride != 1, of_column));
    tile.for_each([&](int i, int j, W sum) {
      const int64_t c = column + tile.column(j);
      if (tile.row(i) < rows.size() && c < job.columns)
        job.dst.set(rows.begin + tile.row(i), c, sum + bias.get<W>(0, c));
    });
  }
}

/// The gradient of the bias is that of one more row of the weight, whose input is always 1.
struct GroupedGradientJob {
  Segments groups;
  ConstMatrix a, grad_dst;
  GroupMatrices<void> of_weights, of_biases;
  int64_t depth, columns, down, across;
};

template <class W>
__global__ void __launch_bounds__(kThreads, 2)
    grouped_gradient_kernel(const __grid_constant__ GroupedGradientJob job) {
  for (int64_t task = blockIdx.x; task < job.groups.count * job.down * job.across;
       task += gridDim.x) {
    const int64_t group = task / job.across / job.down;
    const RowRange steps = job.groups[group];
    const int64_t row = task / job.across % job.down * kTileSide;
    const int64_t column = task % job.across * kTileSide;
    const auto of_row = [&](int i, int64_t k) {
      return row + i < job.depth ? job.a.get<W>(k, row + i) : 1;
    };
    const auto of_column = [&](int j, int64_t k) {
      return column + j < job.columns ? job.grad_dst.get<W>(k, column + j) : 0;
    };
    Tile<W> tile;
    tile.add_product(steps.begin, steps.end, tile_operand(job.a.column_stride != 1, of_row),
                     tile_operand(job.grad_dst.column_stride != 1, of_column));
    tile.for_each([&](int i, int j, W sum) {
      const int64_t r = row + tile.row(i);
      const int64_t c = column + tile.column(j);
      if (r > job.depth || c >= job.columns) return;
      (r < job.depth ? job.of_weights[group].from(r) : job.of_biases[group]).set(0, c, sum);
    });
  }
}

template <class Op>
Segments checked_groups(const Call<Op>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  return checked_on_device(gpu, call.problem.groups, call.problem.rule,
                           &call.template scratch<FailureScratch>().cleared(gpu)->indptr);
}

void grouped_product(const Call<GroupedMatrixMul>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Grouping& problem = call.problem;
  const int64_t across = ceil_div(problem.columns, kTileSide);
  const GroupedJob job{
      .groups = checked_groups(call),
      .a = first_matrix(call.in.a),
      .weights = GroupMatrices<const void>(call.in.b),
      .biases = GroupMatrices<const void>(call.in.bias),
      .dst = first_matrix(call.out.dst),
      .depth = problem.depth,
      .columns = problem.columns,
      .across = across,
      .tasks = problem.groups.rows == 0 ? 0 : problem.groups.stretches(kTileSide) * across};
  visit_wide(problem.dtype,
             [&]<class W>(W) { launch(gpu, grouped_kernel<W>, grid_for(gpu, job.tasks, 1), job); });
}

void grouped_gradient(const Call<GroupedMatrixMulBackwardWeight>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const auto& problem = call.problem;
  const GroupedGradientJob job{
      .groups = checked_groups(call),
      .a = first_matrix(call.in.a),
      .grad_dst = first_matrix(call.in.grad_dst),
      .of_weights = GroupMatrices<void>(call.out.grad_b),
      .of_biases = GroupMatrices<void>(call.out.grad_bias),
      .depth = problem.depth,
      .columns = problem.columns,
      .down = ceil_div(problem.depth + (problem.with_bias ? 1 : 0), kTileSide),
      .across = ceil_div(problem.columns, kTileSide)};
  visit_wide(problem.dtype, [&]<class W>(W) {
    launch(gpu, grouped_gradient_kernel<W>,
           grid_for(gpu, job.groups.count * job.across * job.down, 1), job);
  });
}

template <class Op, void (*kRun)(const Call<Op>&)>
constexpr Kernel<Op> kGroupedKernels[] = {{.name = "cuda.tiles",
                                           .packing = {.contiguous = {"offsets"}},
                                           .workspace = reserve<FailureScratch>,
                                           .run = kRun}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<GroupedMatrixMul> kernel_table<GroupedMatrixMul, Backend::cuda>() {
  return cuda::kGroupedKernels<GroupedMatrixMul, cuda::grouped_product>;
}

template <>
KernelTable<GroupedMatrixMulBackwardWeight>
kernel_table<GroupedMatrixMulBackwardWeight, Backend::cuda>() {
  return cuda::kGroupedKernels<GroupedMatrixMulBackwardWeight, cuda::grouped_gradient>;
}

}  // namespace tenon::detail
