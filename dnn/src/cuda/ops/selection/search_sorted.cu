#include "common/math/ordering.h"
#include "common/ops/selection/search_sorted.h"
#include "cuda/device/divider.cuh"

// A thread bisects for several values at once, so that their loads overlap. It compares the integer
// keys of an Ordering. The first steps of all threads read the same few elements, from the cache.

namespace tenon::detail {
namespace cuda {
namespace {

template <class T>
struct Bisection {
  const T *sorted, *values;
  void* index;
  bool is_wide, right;
  int64_t length, count;
  Divider<uint64_t> per_row;
  Ordering<KeyFor<T>> ordering;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    bisect_kernel(const __grid_constant__ Bisection<T> job) {
  for (int64_t first = first_of_thread(); first < job.count; first += kInFlight * grid_threads()) {
    KeyFor<T> keys[kInFlight];
    const T* rows[kInFlight];
    int64_t places[kInFlight] = {};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      auto i = static_cast<uint64_t>(std::min(first + k * kThreads, job.count - 1));
      keys[k] = job.ordering.key(job.values[i]);
      job.per_row.split(i);
      rows[k] = job.sorted + i * job.length;
    }
    for (int64_t size = job.length; size > 0; size /= 2) {
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const KeyFor<T> element = job.ordering.key(rows[k][places[k] + size / 2]);
        if (element < keys[k] || (job.right && element == keys[k])) places[k] += size - size / 2;
      }
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t i = first + k * kThreads;
      if (i < job.count && job.is_wide) static_cast<int64_t*>(job.index)[i] = places[k];
      if (i < job.count && !job.is_wide)
        static_cast<int32_t*>(job.index)[i] = static_cast<int32_t>(places[k]);
    }
  }
}

void search_sorted(const Call<SearchSorted>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<SearchSorted>& problem = call.problem;
  visit_signed(problem.dtype, [&]<class T>(T) {
    launch(gpu, bisect_kernel<T>, grid_for(gpu, problem.count, kInFlight * kThreads),
           Bisection<T>{.sorted = call.in.sorted.as<T>(),
                        .values = call.in.values.as<T>(),
                        .index = call.out.index.data,
                        .is_wide = call.out.index.layout.dtype() == DType::i64,
                        .right = call.param.right,
                        .length = problem.length,
                        .count = problem.count,
                        .per_row = Divider<uint64_t>(problem.per_row),
                        .ordering = {problem.dtype, KeyOrder::ascending}});
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<SearchSorted> kernel_table<SearchSorted, Backend::cuda>() {
  static constexpr Kernel<SearchSorted> kTable[] = {
      {.name = "cuda.bisection", .packing = kSearchPacking, .run = cuda::search_sorted}};
  return kTable;
}

}  // namespace tenon::detail
