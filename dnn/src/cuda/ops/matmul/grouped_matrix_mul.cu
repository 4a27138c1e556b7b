#include "common/ops/matmul/grouped_matrix_mul.h"
#include "cuda/device/teams.cuh"
#include "cuda/engines/segments/summaries.cuh"
#include "cuda/engines/tiles/tiled.h"

// Both directions are a product for each group, on engines/tiles. Forward, the offsets cut the rows
// of that product, and for the weight's gradient they cut its depth. The gradient of the bias is a
// sum over each group, on engines/segments.

namespace tenon::detail {
namespace cuda {
namespace {

struct GroupedScratch {
  GroupedScratch(const Grouping& problem, const Device& device, Arena& arena)
      : failures(problem, device, arena),
        products({problem.groups.count, problem.groups.rows, problem.columns, problem.depth,
                  GroupedAxis::rows, problem.groups},
                 problem.dtype, device, arena) {}

  FailureScratch failures;
  TiledGroups products;
};

struct GroupedGradientScratch {
  GroupedGradientScratch(const Problem<GroupedMatrixMulBackwardWeight>& problem,
                         const Device& device, Arena& arena)
      : failures(problem, device, arena),
        products({problem.groups.count, problem.depth, problem.columns, problem.groups.rows,
                  GroupedAxis::depth, problem.groups},
                 problem.dtype, device, arena),
        spans(problem.with_bias ? problem.groups.rows : 0, problem.columns,
              size_of(wide_dtype(problem.dtype)), arena) {}

  FailureScratch failures;
  TiledGroups products;
  SpanSummaries spans;
};

template <class W>
struct GroupSums {
  using Summary = Sums<W, 1>;

  Segments segments;
  ConstMatrix src;
  Matrix dst;

  __device__ Quad<Summary> of_row(int64_t row, Slot columns) const {
    return same_bits<Quad<Summary>>(load_either<QuadFormat<W>>(
        src.array, {src.offset(row, columns.at), columns.lanes, src.column_stride}));
  }
  __device__ void finish(int64_t group, RowRange /*rows*/, Slot columns,
                         const Quad<Summary>& total) const {
    store_either<QuadFormat<W>>(dst.array,
                                {dst.offset(group, columns.at), columns.lanes, dst.column_stride},
                                same_bits<Quad<W>>(total));
  }
};

Segments checked_groups(const CudaDevice& gpu, const Grouping& problem,
                        const FailureScratch& failures) {
  return checked_on_device(gpu, problem.groups, problem.rule, &failures.cleared(gpu)->indptr);
}

void grouped_product(const Call<GroupedMatrixMul>& call) {
  const auto scratch = call.scratch<GroupedScratch>();
  scratch.products.run({call.in.a, call.in.b, call.in.bias, std::nullopt, call.out.dst},
                       checked_groups(gpu_of(call.device), call.problem, scratch.failures));
}

void grouped_gradient(const Call<GroupedMatrixMulBackwardWeight>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const auto scratch = call.scratch<GroupedGradientScratch>();
  const Segments groups = checked_groups(gpu, call.problem, scratch.failures);
  scratch.products.run(
      {call.in.a.permute({1, 0}), call.in.grad_dst, std::nullopt, std::nullopt, call.out.grad_b},
      groups);
  if (!call.out.grad_bias) return;
  const ConstMatrix src = first_matrix(call.in.grad_dst);
  const Matrix dst = first_matrix(*call.out.grad_bias);
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    summarize_segments(gpu, scratch.spans, GroupSums<W>{groups, src, dst});
  });
}

template <class Op, class Scratch, void (*kRun)(const Call<Op>&)>
constexpr Kernel<Op> kGroupedKernels[] = {{.name = "cuda.tiles",
                                           .packing = {.contiguous = {"offsets"}},
                                           .workspace = reserve<Scratch>,
                                           .run = kRun}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<GroupedMatrixMul> kernel_table<GroupedMatrixMul, Backend::cuda>() {
  return cuda::kGroupedKernels<GroupedMatrixMul, cuda::GroupedScratch, cuda::grouped_product>;
}

template <>
KernelTable<GroupedMatrixMulBackwardWeight>
kernel_table<GroupedMatrixMulBackwardWeight, Backend::cuda>() {
  return cuda::kGroupedKernels<GroupedMatrixMulBackwardWeight, cuda::GroupedGradientScratch,
                               cuda::grouped_gradient>;
}

}  // namespace tenon::detail
