#include "common/ops/selection/unique.h"
#include "cuda/engines/compaction/compaction.cuh"
#include "cuda/engines/ranking/keys.cuh"

// Unique sorts all the elements, so that equal ones form runs. The first element of a run is its
// head, found by comparing each key with the one before. Compaction then counts the heads before
// each element, which numbers the runs. An element's run is its entry in `inverse`, the heads are
// the unique values, and the distances between them are the counts.

namespace tenon::detail {
namespace cuda {
namespace {

struct UniqueScratch {
  RadixSort sort;
  Compaction heads;
  uint8_t* is_head;
  int32_t* starts;

  UniqueScratch(const Ranking& problem, const Device& device, Arena& arena)
      : sort(problem.k, 8 * static_cast<int>(size_of(problem.dtype)), gpu_of(device), arena),
        heads(problem.k, gpu_of(device), arena),
        is_head(arena.take<uint8_t>(problem.k)),
        starts(arena.take<int32_t>(problem.k + 1)) {}
};

__global__ void __launch_bounds__(kThreads)
    heads_kernel(const KeyPairs pairs, int64_t size, uint8_t* is_head) {
  for (int64_t first = first_of_thread(); first < size; first += kInFlight * grid_threads()) {
    bool differs[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t i = std::min(first + k * kThreads, size - 1);
      differs[k] = pairs.key(i) != pairs.key(std::max<int64_t>(i - 1, 0)) || i == 0;
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (first + k * kThreads < size) is_head[first + k * kThreads] = differs[k] ? 1 : 0;
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    number_runs_kernel(const __grid_constant__ Compaction heads,
                       const int32_t* __restrict__ positions, int64_t size,
                       int32_t* __restrict__ starts, int64_t* __restrict__ inverse,
                       int64_t* count) {
  const int64_t total = heads.for_each_tile([&](const Compaction::Tile& tile) {
#pragma unroll 4
    for (int64_t i = tile.begin + thread_in_block(); i < tile.end; i += kThreads) {
      const int64_t before = tile.count_before(i);
      const bool is_head = tile.is_set(i);
      inverse[__ldg(positions + i)] = is_head ? before : before - 1;
      if (is_head) starts[before] = static_cast<int32_t>(i);
    }
  });
  if (thread_in_grid() != 0) return;
  starts[total] = static_cast<int32_t>(size);
  *count = total;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    describe_runs_kernel(const Keys<T> keys, const KeyPairs pairs, const int32_t* starts,
                         const int64_t* count, int64_t capacity, T* values, int64_t* counts) {
  const int64_t total = *count;
  for (int64_t run = thread_in_grid(); run < capacity; run += grid_threads()) {
    T value = 0;
    int64_t length = 0;
    if (run < total) {
      const int64_t start = starts[run];
      length = starts[run + 1] - start;
      value = keys.element(0, pairs.positions[start], Keys<T>::from_radix(pairs.key(start)));
    }
    values[run] = value;
    counts[run] = length;
  }
}

const char* too_many_values(const Ranking& problem) { return RadixSort::declines(problem.k); }

void unique(const Call<Unique>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const int64_t size = call.problem.k;
  auto scratch = call.scratch<UniqueScratch>();
  visit_signed(call.problem.dtype, [&]<class T>(T) {
    const Keys<T> keys(call.problem, call.in.src.data);
    sort_all(gpu, keys, scratch.sort);
    const KeyPairs& pairs = scratch.sort.pairs();
    launch(gpu, heads_kernel, grid_for(gpu, size, kInFlight * kThreads), pairs, size,
           scratch.is_head);
    scratch.heads.mark(gpu, {scratch.is_head, {{size}, DType::u8}});
    call.size_outputs([&] { return scratch.heads.wait_for_total(gpu); });

    const OutputsOf<Unique>& out = call.out;
    const int64_t capacity = out.values.layout.numel();
    launch(gpu, number_runs_kernel, scratch.heads.grid(), scratch.heads, pairs.positions, size,
           scratch.starts, out.inverse.as<int64_t>(), out.count.as<int64_t>());
    launch(gpu, describe_runs_kernel<T>, grid_for(gpu, capacity), keys, pairs, scratch.starts,
           out.count.as<int64_t>(), capacity, out.values.as<T>(), out.counts.as<int64_t>());
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Unique> kernel_table<Unique, Backend::cuda>() {
  static constexpr Kernel<Unique> kTable[] = {
      {.name = "cuda.sorted_runs",
       .packing = {.contiguous = {"src", "values", "inverse", "counts"}},
       .declines = decline_if<Unique, cuda::too_many_values>,
       .workspace = reserve<cuda::UniqueScratch>,
       .run = cuda::unique}};
  return kTable;
}

}  // namespace tenon::detail
