#include "cuda/engines/histogram/histogram.cuh"

namespace tenon::detail::cuda {
namespace {

/// Calls `f(bin)` for this thread's share of the values, which is one in every `threads`, and then
/// reports any bad one. All lanes of a warp call `f` together, so that it may vote. A lane whose
/// value is bad, or past the end, passes -1.
template <class F>
__device__ void for_each_bin(const Occurrences& values, int64_t thread, int64_t threads,
                             const F& f) {
  constexpr int kLoads = 8;
  if (values.failures->indptr != 0) return;
  const bool all = values.indptr.data == nullptr;
  const int64_t begin = all ? 0 : values.indptr[0];
  const int64_t end = all ? values.size : values.indptr[values.rows];
  bool bad = false;
  for (int64_t warp = begin + thread - lane(); warp < end; warp += kLoads * threads) {
    const auto position = [&](int k) { return warp + lane() + k * threads; };
    const auto exists = [&](int k) { return position(k) < end; };
    const auto loaded = load_indices<kLoads>(values.check.values, position, exists, -1);
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      const bool inside = is_inside(loaded[k], values.bins);
      bad |= !inside && exists(k);
      f(inside ? loaded[k] : -1);
    }
  }
  if (values.check.rule.bounds == Bounds::skip) return;
  if (bad) atomicExch(&values.failures->values, 1U);
  values.check.report(bad, begin, end);
}

/// Lanes with one bin add once, so a popular bin does not serialise the device.
__global__ void __launch_bounds__(kThreads, 4)
    global_histogram_kernel(const __grid_constant__ Occurrences values, int64_t* dst) {
  for_each_bin(values, thread_in_grid(), grid_threads(), [&](int64_t bin) {
    if (dst == nullptr) return;
    const unsigned same = __match_any_sync(kAllLanes, bin);
    if (bin >= 0 && lane() == __ffs(static_cast<int>(same)) - 1)
      atomic_add(dst + bin, __popc(same));
  });
}

constexpr int kHistogramThreads = 1024;
constexpr int kMaxWindows = 4;

/// Counts in shared memory. When the bins do not fit, `windows` neighbouring blocks read the same
/// values, mostly from L2, and each counts its own window of the bins.
__global__ void __launch_bounds__(kHistogramThreads)
    shared_histogram_kernel(const __grid_constant__ Occurrences values, int windows, int window,
                            int64_t* dst) {
  auto* const counts = dynamic_shared<unsigned>();
  const int thread = thread_in_block();
  const int64_t first = int64_t{blockIdx.x % windows} * window;
  for (int i = thread; i < window; i += kHistogramThreads) counts[i] = 0;
  __syncthreads();
  for_each_bin(values, int64_t{blockIdx.x / windows} * kHistogramThreads + thread,
               grid_threads() / windows, [&](int64_t bin) {
                 if (is_inside(bin - first, window)) atomicAdd(counts + (bin - first), 1U);
               });
  __syncthreads();
  for (int i = thread; i < window; i += kHistogramThreads) {
    if (counts[i] != 0) atomic_add(dst + first + i, counts[i]);
  }
}

__global__ void __launch_bounds__(kThreads)
    undo_kernel(const Failures* failures, int64_t* dst, int64_t size) {
  if (!failures->any()) return;
  for (int64_t i = thread_in_grid(); i < size; i += grid_threads()) dst[i] = 0;
}

int64_t windows_for(int64_t bins, const CudaDevice& gpu) {
  return ceil_div(bins, gpu.limits().shared_bytes / int64_t{sizeof(unsigned)});
}

}  // namespace

const char* unsuited_to_shared(int64_t size, int64_t bins, const CudaDevice& gpu) {
  if (bins == 0) return "there are no bins to count";
  if (windows_for(bins, gpu) > kMaxWindows) return "there are too many bins";
  if (size / 16 < bins) return "there are too few values a bin";
  return nullptr;
}

void count_in_shared(const CudaDevice& gpu, const Occurrences& values, int64_t* dst) {
  const auto windows = static_cast<int>(windows_for(values.bins, gpu));
  const auto window = static_cast<int>(ceil_div(values.bins, windows));
  // Use at most a block for each multiprocessor, and only as many as have enough values to pay for
  // adding their counters to dst. But use enough that no 32-bit counter can overflow.
  const int64_t worthwhile = values.size / std::max(4 * window, 8 * kHistogramThreads);
  const int64_t teams =
      std::max(std::min<int64_t>(gpu.limits().multiprocessors / windows, worthwhile),
               ceil_div(values.size, INT32_MAX));
  launch(gpu, shared_histogram_kernel,
         {teams * windows, kHistogramThreads, window * static_cast<int>(sizeof(unsigned))}, values,
         windows, window, dst);
}

void count_in_global(const CudaDevice& gpu, const Occurrences& values, int64_t* dst) {
  launch(gpu, global_histogram_kernel, grid_for(gpu, values.size, 8 * kThreads), values, dst);
}

void clear_if_failed(const CudaDevice& gpu, const Failures* failures, int64_t* dst, int64_t size) {
  launch(gpu, undo_kernel, grid_for(gpu, size, 64 * kThreads), failures, dst, size);
}

}  // namespace tenon::detail::cuda
