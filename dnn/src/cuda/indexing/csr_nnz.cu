#include "common/indexing/csr_nnz.h"
#include "cuda/faults.cuh"

// Three launches: check indptr, go through the stored columns, and zero dst if either step failed.

namespace tenon::detail {
namespace cuda {
namespace {

using Per = Problem<CsrNnz>::Per;

struct Failures {
  unsigned indptr, columns;
};

struct Scratch {
  Failures* failures;
  Scratch(const Problem<CsrNnz>& /*problem*/, const Device& /*device*/, Arena& arena)
      : failures(arena.take<Failures>(1)) {}
};

__global__ void __launch_bounds__(kThreads)
    rows_kernel(const __grid_constant__ IndexCheck indptr, int64_t rows, Per per, int64_t* dst,
                Failures* failures) {
  // Unsigned, because a bad indptr may overflow the difference.
  const auto distance = [&](int64_t from, int64_t to) {
    return static_cast<int64_t>(static_cast<uint64_t>(indptr.values[to]) - indptr.values[from]);
  };
  bool bad = false;
#pragma unroll 4
  for (int64_t i = thread_in_grid(); i <= rows; i += grid_threads()) {
    bad |= !indptr.allows(i);
    if (per == Per::row && i > 0) dst[i - 1] = distance(i - 1, i);
  }
  if (per == Per::matrix && thread_in_grid() == 0) *dst = distance(0, rows);
  if (bad) atomicExch(&failures->indptr, 1U);
  indptr.report(bad, 0, rows + 1);
}

/// The stored columns, once indptr has passed.
struct Stored {
  IndexCheck columns;
  IndexArray indptr;
  int64_t rows;
  Failures* failures;

  /// Calls `f(column)` for this thread's entries, of which it takes one in `threads`, with -1 for a
  /// bad or absent one: all lanes of a warp call it together. Then it reports.
  template <class F>
  __device__ void for_each(int64_t thread, int64_t threads, const F& f) const {
    constexpr int kInFlight = 8;
    if (failures->indptr != 0) return;
    const int64_t begin = indptr[0];
    const int64_t end = indptr[rows];
    bool bad = false;
    for (int64_t warp = begin + thread - lane(); warp < end; warp += kInFlight * threads) {
      int64_t loaded[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int64_t i = warp + lane() + k * threads;
        loaded[k] = i < end ? columns.values[i] : -1;
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const bool inside = is_inside(loaded[k], columns.rule.limit);
        bad |= !inside && warp + lane() + k * threads < end;
        f(inside ? loaded[k] : -1);
      }
    }
    if (bad) atomicExch(&failures->columns, 1U);
    columns.report(bad, begin, end);
  }
};

/// Counts straight into dst, or only checks if that is null. Lanes with one column add once, so a
/// popular column does not serialise the device.
__global__ void __launch_bounds__(kThreads, 4)
    global_histogram_kernel(const __grid_constant__ Stored stored, int64_t* dst) {
  stored.for_each(thread_in_grid(), grid_threads(), [&](int64_t column) {
    if (dst == nullptr) return;
    const unsigned same = __match_any_sync(kAllLanes, column);
    if (column >= 0 && lane() == __ffs(static_cast<int>(same)) - 1) {
      atomic_add(dst + column, __popc(same));
    }
  });
}

constexpr int kHistogramThreads = 1024;
constexpr int kMaxWindows = 4;

/// Counts in shared memory. When the columns do not fit, `windows` neighbouring blocks read the
/// same entries, mostly from L2, and each counts its own window of the columns.
__global__ void __launch_bounds__(kHistogramThreads)
    shared_histogram_kernel(const __grid_constant__ Stored stored, int windows, int window,
                            int64_t* dst) {
  auto* const counts = dynamic_shared<unsigned>();
  const int thread = thread_in_block();
  const int64_t first = int64_t{blockIdx.x % windows} * window;
  for (int i = thread; i < window; i += kHistogramThreads) counts[i] = 0;
  __syncthreads();
  stored.for_each(int64_t{blockIdx.x / windows} * kHistogramThreads + thread,
                  grid_threads() / windows, [&](int64_t column) {
                    if (is_inside(column - first, window)) atomicAdd(counts + (column - first), 1U);
                  });
  __syncthreads();
  for (int i = thread; i < window; i += kHistogramThreads) {
    if (counts[i] != 0) atomic_add(dst + first + i, counts[i]);
  }
}

__global__ void __launch_bounds__(kThreads)
    undo_kernel(const Failures* failures, int64_t* dst, int64_t size) {
  if (failures->indptr == 0 && failures->columns == 0) return;
  for (int64_t i = thread_in_grid(); i < size; i += grid_threads()) dst[i] = 0;
}

int64_t windows_for(const Problem<CsrNnz>& problem, const CudaDevice& gpu) {
  return ceil_div(problem.columns(), gpu.limits().shared_bytes / int64_t{sizeof(unsigned)});
}

const char* unsuited_to_shared(const Problem<CsrNnz>& problem, const Device& device) {
  if (problem.per != Per::column || problem.columns() == 0) return "there are no columns to count";
  if (windows_for(problem, gpu_of(device)) > kMaxWindows) return "there are too many columns";
  if (problem.entries / 16 < problem.columns()) return "there are too few entries a column";
  return nullptr;
}

void count_in_shared(const Call<CsrNnz>& call, const Stored& stored) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<CsrNnz>& problem = call.problem;
  const auto windows = static_cast<int>(windows_for(problem, gpu));
  const auto window = static_cast<int>(ceil_div(problem.columns(), windows));
  // One wave of blocks, each with enough entries to pay for merging, and few enough for 32 bits.
  const int64_t worthwhile = problem.entries / std::max(4 * window, 8 * kHistogramThreads);
  const int64_t teams =
      std::max(std::min<int64_t>(gpu.limits().multiprocessors / windows, worthwhile),
               ceil_div(problem.entries, INT32_MAX));
  launch(gpu, shared_histogram_kernel,
         {teams * windows, kHistogramThreads, window * static_cast<int>(sizeof(unsigned))}, stored,
         windows, window, call.out.dst.as<int64_t>());
}

void count_in_global(const Call<CsrNnz>& call, const Stored& stored) {
  const CudaDevice& gpu = gpu_of(call.device);
  launch(gpu, global_histogram_kernel, grid_for(gpu, call.problem.entries, 8 * kThreads), stored,
         call.problem.per == Per::column ? call.out.dst.as<int64_t>() : nullptr);
}

template <void (*kVisitColumns)(const Call<CsrNnz>&, const Stored&)>
void csr_nnz(const Call<CsrNnz>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<CsrNnz>& problem = call.problem;
  const IndexArray indptr(call.in.indptr);
  int64_t* const dst = call.out.dst.as<int64_t>();
  const int64_t size = call.out.dst.layout.numel();
  Failures* const failures = call.scratch<Scratch>().failures;

  gpu.clear(failures, sizeof(Failures));
  if (problem.per == Per::column) gpu.clear(dst, size * sizeof(int64_t));
  launch(gpu, rows_kernel, grid_for(gpu, problem.rows + 1, 4 * kThreads),
         {problem.indptr_rule, indptr, gpu.fault_sink()}, problem.rows, problem.per, dst, failures);
  if (problem.column_rule && call.in.indices) {
    const IndexCheck columns{*problem.column_rule, IndexArray(*call.in.indices), gpu.fault_sink()};
    kVisitColumns(call, {columns, indptr, problem.rows, failures});
  }
  launch(gpu, undo_kernel, grid_for(gpu, size, 64 * kThreads), failures, dst, size);
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<CsrNnz> kernel_table<CsrNnz, Backend::cuda>() {
  static constexpr Packing kPacking{.contiguous = {"indptr", "indices", "dst"}};
  static constexpr Kernel<CsrNnz> kTable[] = {
      {"cuda.csr_shared", kPacking, cuda::unsuited_to_shared, reserve<cuda::Scratch>,
       cuda::csr_nnz<cuda::count_in_shared>},
      {"cuda.csr", kPacking, nullptr, reserve<cuda::Scratch>,
       cuda::csr_nnz<cuda::count_in_global>}};
  return kTable;
}

}  // namespace tenon::detail
