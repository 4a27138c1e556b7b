#include "common/ops/sparse/dense_to_csr.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/compaction/compaction.cuh"

// DenseToCsr is a compaction of the flattened matrix (see engines/compaction/compaction.cuh), whose
// mask two kernels read. One writes the column and the value of each non-zero element. The other
// writes indptr, since a row starts at the number of non-zero elements before its first column.

namespace tenon::detail {
namespace cuda {
namespace {

struct MatrixMask : Compaction {
  MatrixMask(const Problem<DenseToCsr>& problem, const Device& device, Arena& arena)
      : Compaction(problem.size, gpu_of(device), arena) {}
};

template <class T, class Index>
__global__ void __launch_bounds__(kThreads)
    entries_kernel(const __grid_constant__ Compaction mask, const T* src, Divider<uint64_t> columns,
                   Index* indices, T* values, int64_t capacity, int64_t* count) {
  const int64_t total = mask.take(src, capacity, [&](int64_t result, int64_t position, T value) {
    auto row = static_cast<uint64_t>(position);
    indices[result] = static_cast<Index>(columns.split(row));
    values[result] = value;
  });
  if (thread_in_grid() == 0) *count = total;
  for (int64_t i = total + thread_in_grid(); i < capacity; i += grid_threads()) {
    indices[i] = -1;
    values[i] = 0;
  }
}

template <class Index>
__global__ void __launch_bounds__(kThreads)
    row_starts_kernel(const __grid_constant__ Compaction mask, int64_t rows, int64_t columns,
                      Index* indptr, int64_t capacity) {
  const int64_t total = mask.for_each_tile([&](const Compaction::Tile& tile) {
    const int64_t first = ceil_div(tile.begin, columns) + thread_in_block();
    for (int64_t row = first; row < rows && row * columns < tile.end; row += kThreads) {
      indptr[row] = static_cast<Index>(std::min(tile.count_before(row * columns), capacity));
    }
  });
  if (thread_in_grid() == 0) indptr[rows] = static_cast<Index>(std::min(total, capacity));
}

void dense_to_csr(const Call<DenseToCsr>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<DenseToCsr>& problem = call.problem;
  auto mask = call.scratch<MatrixMask>();
  mask.mark(gpu, call.in.src);
  call.size_outputs([&] { return mask.wait_for_total(gpu); });

  const OutputsOf<DenseToCsr>& out = call.out;
  const int64_t capacity = out.values.layout.numel();
  visit_index(call.param.index_dtype, [&]<class Index>(Index) {
    visit_size(out.values.layout.element_size(), [&]<class T>(T) {
      launch(gpu, entries_kernel<T, Index>, mask.grid(), mask, call.in.src.as<T>(),
             Divider<uint64_t>(std::max<int64_t>(problem.columns, 1)), out.indices.as<Index>(),
             out.values.as<T>(), capacity, out.count.as<int64_t>());
    });
    if (problem.size == 0) return gpu.clear(out.indptr);
    launch(gpu, row_starts_kernel<Index>, mask.grid(), mask, problem.rows, problem.columns,
           out.indptr.as<Index>(), capacity);
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<DenseToCsr> kernel_table<DenseToCsr, Backend::cuda>() {
  static constexpr Kernel<DenseToCsr> kTable[] = {
      {.name = "cuda.bitmask",
       .packing = {.contiguous = {"src", "indptr", "indices", "values"}},
       .workspace = reserve<cuda::MatrixMask>,
       .run = cuda::dense_to_csr}};
  return kTable;
}

}  // namespace tenon::detail
