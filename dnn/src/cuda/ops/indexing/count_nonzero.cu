#include "common/ops/indexing/count_nonzero.h"
#include "cuda/device/zero_test.cuh"
#include "cuda/engines/reducer/tasks.cuh"

// CountNonZero is a reduction, cut into tasks as in engines/reducer/tasks.cuh. It has kernels of
// its own because it never needs to convert an element: it turns 16 bytes into a bit for each
// element, and counts the bits. If the innermost axis is reduced, a group of lanes reads along each
// row. If it is kept, a block reads down a tile of columns, or for very small matrices a thread
// reads down one column.

namespace tenon::detail {
namespace cuda {
namespace {

/// With several parts, tasks add into zeroed outputs; integer sums do not mind the order.
__device__ void put_count(const Tasks& tasks, int64_t* dst, const Tasks::Task& task, int64_t lane,
                          int64_t value) {
  int64_t* const out = dst + task.dst + lane * tasks.lanes.dst_stride;
  if (tasks.is_parted()) {
    atomic_add(out, value);
  } else {
    *out = value;
  }
}

/// This member's share of the non-zeros in src[0..size-1], of any alignment.
template <class T>
__device__ int64_t count_run(const T* src, int64_t size, T bits, int member, int group) {
  const int64_t step = int64_t{group} * kPerVector<T>;
  int64_t i = member * kPerVector<T> - elements_past_alignment(src);
  int64_t count = __popc(nonzero_flags_at(src, i, size, bits));
  for (i += step; i + 3 * step + kPerVector<T> <= size; i += 4 * step) {
    uint4 loaded[4];
#pragma unroll
    for (int k = 0; k < 4; ++k)
      loaded[k] = __ldcs(reinterpret_cast<const uint4*>(src + i + k * step));
#pragma unroll
    for (const uint4& vector : loaded) count += __popc(nonzero_flags(vector, bits));
  }
  for (; i < size; i += step) count += __popc(nonzero_flags_at(src, i, size, bits));
  return count;
}

/// `group` lanes, a power of two up to a warp, share each task.
template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    count_rows_kernel(const __grid_constant__ Tasks tasks, int group, const T* src, T bits,
                      int64_t* dst) {
  const int shift = __ffs(group) - 1;
  const int member = lane() & (group - 1);
  // Whole warps loop together, for the shuffles.
  for (int64_t warp = thread_in_grid() - lane(); warp >> shift < tasks.count;
       warp += grid_threads()) {
    const int64_t i = (warp + lane()) >> shift;
    const Tasks::Task task = tasks[i];
    int64_t count = 0;
    if (i < tasks.count) {
      tasks.for_each_run(task, [&](int64_t offset, int64_t n) {
        count +=
            count_run(src + offset + task.tile * tasks.lanes.src_stride, n, bits, member, group);
      });
    }
    count = warp_sum(count, group);
    if (i < tasks.count && member == 0) put_count(tasks, dst, task, task.tile, count);
  }
}

/// A block takes a task. It is `width` threads across, each with kColumns adjacent columns, and
/// as many rows deep as that leaves.
template <class T, int kColumns>
__global__ void __launch_bounds__(kThreads)
    count_columns_kernel(const __grid_constant__ Tasks tasks, int width, const T* src, T bits,
                         int64_t* dst) {
  auto& partial = shared<unsigned[kColumns][kThreads], struct Partial>();
  const int thread = thread_in_block();
  const int depth = kThreads / width;
  for (int64_t i = blockIdx.x; i < tasks.count; i += gridDim.x) {
    const Tasks::Task task = tasks[i];
    const int64_t column = (task.tile * width + thread % width) * kColumns;
    unsigned counts[kColumns] = {};
    if (column < tasks.lanes.extent) {
      tasks.for_each_run(task, [&](int64_t offset, int64_t n) {
#pragma unroll 4
        for (int64_t row = thread / width; row < n; row += depth) {
          const T* const at = src + offset + row * tasks.steps.src_stride + column;
          const unsigned flags =
              kColumns > 1 ? nonzero_flags(__ldg(reinterpret_cast<const uint4*>(at)), bits)
                           : (*at & bits) != 0;
#pragma unroll
          for (int c = 0; c < kColumns; ++c) counts[c] += flags >> c & 1;
        }
      });
    }
    __syncthreads();  // The previous task's sums have been read.
#pragma unroll
    for (int c = 0; c < kColumns; ++c) partial[c][thread] = counts[c];
    __syncthreads();
    for (int j = thread; j < width * kColumns; j += kThreads) {
      const int64_t lane = task.tile * width * kColumns + j;
      int64_t sum = 0;
      for (int row = 0; row < depth; ++row)
        sum += partial[j % kColumns][row * width + j / kColumns];
      if (lane < tasks.lanes.extent) put_count(tasks, dst, task, lane, sum);
    }
  }
}

/// A thread takes a task, which is one output. For columns too few and short to occupy a block.
template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    count_short_columns_kernel(const __grid_constant__ Tasks tasks, const T* src, T bits,
                               int64_t* dst) {
  for (int64_t i = thread_in_grid(); i < tasks.count; i += grid_threads()) {
    const Tasks::Task task = tasks[i];
    int64_t count = 0;
    tasks.for_each_run(task, [&](int64_t offset, int64_t n) {
#pragma unroll 4
      for (int64_t row = 0; row < n; ++row) {
        count += (src[offset + row * tasks.steps.src_stride + task.tile] & bits) != 0 ? 1 : 0;
      }
    });
    put_count(tasks, dst, task, task.tile, count);
  }
}

template <class T>
void count(const Call<CountNonZero>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<CountNonZero>& problem = call.problem;
  const T* const src = call.in.src.as<T>();
  const auto bits = static_cast<T>(nonzero_bits(call.in.src.layout.dtype()));
  const int64_t blocks = int64_t{16} * gpu.limits().multiprocessors;
  const int64_t outers = problem.kept.src.size;
  Tasks tasks(problem);
  const auto enqueue = [&](auto kernel, Grid grid, auto... shape) {
    if (tasks.is_parted()) gpu.clear(call.out.dst);
    launch(gpu, kernel, grid, tasks, shape..., src, bits, call.out.dst.as<int64_t>());
  };

  if (problem.along_rows) {
    const int group = power_of_two_for(ceil_div(problem.steps.extent, kPerVector<T>), kWarp);
    tasks.cut(outers, problem.lanes.extent, blocks * kThreads / group, 16 * group * kPerVector<T>);
    return enqueue(count_rows_kernel<T>, grid_for(gpu, tasks.count, kThreads / group), group);
  }
  if (problem.steps.extent * problem.lanes.extent < 2 * kThreads) {
    tasks.cut(outers, problem.lanes.extent, blocks * kThreads, 64);
    return enqueue(count_short_columns_kernel<T>, grid_for(gpu, tasks.count));
  }
  // In a dense tensor, every stride outside the lanes is a multiple of their extent.
  const bool vectors = (address_of(src) | problem.lanes.extent * sizeof(T)) % 16 == 0;
  const int64_t across = problem.lanes.extent / (vectors ? kPerVector<T> : 1);
  const int width =
      power_of_two_for(across, problem.steps.extent < kThreads / kWarp ? kThreads : kWarp);
  // The second bound keeps a part within a thread's 32-bit counters.
  const int64_t wanted = std::max(blocks, call.in.src.layout.numel() >> 28);
  tasks.cut(outers, ceil_div(across, width), wanted, 16 * kThreads / width);
  enqueue(vectors ? count_columns_kernel<T, kPerVector<T>> : count_columns_kernel<T, 1>,
          grid_for(gpu, tasks.count, 1), width);
}

void count_nonzero(const Call<CountNonZero>& call) {
  if (call.in.src.layout.empty()) {
    return gpu_of(call.device).clear(call.out.dst);
  }
  visit_size(call.in.src.layout.element_size(), [&]<class T>(T) { count<T>(call); });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<CountNonZero> kernel_table<CountNonZero, Backend::cuda>() {
  static constexpr Kernel<CountNonZero> kTable[] = {
      {.name = "cuda.count", .packing = {.dense = {"src", "dst"}}, .run = cuda::count_nonzero}};
  return kTable;
}

}  // namespace tenon::detail
