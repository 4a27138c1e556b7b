#pragma once

#include "common/dispatch/kernel.h"
#include "cuda/ops/selection/carries.cuh"
#include "cuda/ops/selection/column_scans.cuh"

// The scans of Cumsum, Cumprod and its gradient. They run along lines, where a line is the elements
// along the chosen axis. All three kernels combine elements in the same order on every run.
//
// `scan_lines` is for short lines. Up to a warp of threads walk along a line, scanning by shuffles
// and keeping the running total in a register. The lines themselves supply the parallelism.
//
// `scan_tiles` is for long lines, which may be too few for that. It cuts them into tiles of up to
// 32 KiB of summaries. A block scans one tile, and joins it to the total of the tiles before it,
// which it learns from the other blocks (see carries.cuh).
//
// `scan_columns`, in column_scans.cuh, is for lines that lie side by side in memory. What to scan
// is given by a job (see scan_jobs.cuh).

namespace tenon::detail::cuda {

/// A warp takes `across` neighbouring lines at once. Lane i works on line i % across, so that
/// neighbouring lanes read neighbouring memory when the lines lie side by side.
template <class Job>
__global__ void __launch_bounds__(kThreads, 2)
    scan_lines_kernel(const __grid_constant__ Job job, int across) {
  using S = typename Job::Summary;
  constexpr int kCount = 8;
  const int group = kWarp / across;
  const int member = lane() / across;
  for (int64_t warp = thread_in_grid() / kWarp; warp * across < job.order.lines.count();
       warp += grid_threads() / kWarp) {
    const int64_t line = std::min(warp * across + lane() % across, job.order.lines.count());
    Total<S> total{};
    for (int64_t first = 0; first < job.order.lines.length; first += kCount * group) {
      const auto at = job.order.template places<kCount>(line, first + member, group);
      S values[kCount];
      job.load(at, values);
      const auto base = static_cast<S>(total);
      S carry{};
#pragma unroll
      for (S& value : values) {
        const Scan<S> scan = scan_of_warp(value, across);
        const S own = job.order.exclusive ? scan.before : followed_by(scan.before, value);
        value = followed_by(base, followed_by(carry, own));
        carry = followed_by(carry, scan.total);
      }
      total = followed_by(total, static_cast<Total<S>>(carry));
      job.store(at, values);
    }
  }
}

template <class S>
constexpr int kEachInTile = 128 / sizeof(S);

/// A block scans one tile. For coalescing, thread t loads and stores its stripe: elements t, t +
/// threads, and so on. But the cheapest scan has each thread take a run of consecutive elements,
/// which leaves only one value for each thread to scan across the block. Shared memory converts
/// between stripes and runs. A gap after each run keeps the threads on different banks.
template <class Job>
__global__ void __launch_bounds__(kThreads, 3)
    scan_tiles_kernel(const __grid_constant__ Job job, const Carries<typename Job::Summary> carries,
                      unsigned lines) {
  using S = typename Job::Summary;
  constexpr int kCount = kEachInTile<S>;
  S* const staged = dynamic_shared<S>();
  const auto thread = static_cast<unsigned>(thread_in_block());
  S* const run = staged + thread * (kCount + 1);
  S* const stripe = staged + thread + thread / kCount;
  const int pitch = block_threads() + block_threads() / kCount;

  const auto ticket = static_cast<unsigned>(carries.take_ticket());
  const int64_t line = ticket % lines;  // Lines that lie side by side then meet in the cache.
  const int64_t tile = ticket / lines;
  const auto at = job.order.template places<kCount>(line, tile * kCount * block_threads() + thread,
                                                    block_threads());
  S values[kCount];
  job.load(at, values);
#pragma unroll
  for (int k = 0; k < kCount; ++k) stripe[k * pitch] = values[k];
  __syncthreads();

  S total{};
#pragma unroll
  for (int k = 0; k < kCount; ++k) {
    const S before = total;
    total = followed_by(total, run[k]);
    run[k] = job.order.exclusive ? before : total;
  }
  const Scan<S> scan = scan_of_block(total);
  const S base = carries.total_before(line, tile, scan.total);
#pragma unroll
  for (int k = 0; k < kCount; ++k) run[k] = followed_by(base, followed_by(scan.before, run[k]));
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kCount; ++k) values[k] = stripe[k * pitch];
  job.store(at, values);
}

/// The tiles of `scan_tiles`, and its workspace.
template <class S>
struct ScanTiling {
  int threads;
  int64_t tiles;  // In a line.
  Carries<S> carries;

  ScanTiling(const Scanning& problem, const Device& /*device*/, Arena& arena)
      : threads(kWarp * power_of_two_for(ceil_div(problem.lines.length, kWarp * kEachInTile<S>),
                                         kThreads / kWarp)),
        tiles(ceil_div(problem.lines.length, threads * kEachInTile<S>)),
        carries(problem.lines.count(), tiles, arena) {}
};

inline const char* unsuited_to_tiles(const Scanning& problem) {
  const Lines& lines = problem.lines;
  if (lines.length <= 512) return "the lines are short";
  return fits_32_bits(lines.count() * ceil_div(lines.length, 512)) ? nullptr
                                                                   : "there are too many tiles";
}

template <class Job, class S = typename Job::Summary>
void scan_tiles(const CudaDevice& gpu, const Job& job, const ScanTiling<S>& tiling) {
  const int64_t lines = job.order.lines.count();
  tiling.carries.reset(gpu);
  const auto bytes = static_cast<int>(tiling.threads * (kEachInTile<S> + 1) * sizeof(S));
  launch(gpu, scan_tiles_kernel<Job>, {lines * tiling.tiles, tiling.threads, bytes}, job,
         tiling.carries, static_cast<unsigned>(lines));
}

template <class Job>
void scan_lines(const CudaDevice& gpu, const Job& job) {
  const Lines& lines = job.order.lines;
  if (lines.count() == 0) return;
  const int group = power_of_two_for(ceil_div(lines.length, 8), kWarp);
  constexpr int kFewThreads = 2 * kWarp;  // So that few lines still reach every multiprocessor.
  const Grid grid{std::min<int64_t>(ceil_div(lines.count(), kFewThreads / group), 1 << 16),
                  kFewThreads};
  launch(gpu, scan_lines_kernel<Job>, grid, job, kWarp / group);
}

/// The kernels of an operator that scans src into dst. `SummaryOf<W>` summarises numbers of type W.
template <class Op, template <class> class SummaryOf>
struct ScanKernels {
  template <class F>
  static void visit_summary(const Scanning& problem, const F& f) {
    problem.visit_number([&]<class W>(W) { f(SummaryOf<W>{}); });
  }

  template <template <class> class Scratch>
  static void reserve_for(const Problem<Op>& problem, const Device& device, Arena& arena) {
    visit_summary(problem, [&]<class S>(S) { reserve<Scratch<S>>(problem, device, arena); });
  }

  static void by_columns(const Call<Op>& call) {
    visit_summary(call.problem, [&]<class S>(S) {
      const auto scan_by = [&]<class Run>(std::type_identity<Run>) {
        scan_columns<Run>(gpu_of(call.device), {call.problem, call.in.src.data, call.out.dst.data},
                          call.template scratch<ScanColumns<S>>());
      };
      if constexpr (std::is_same_v<S, NarrowProductRun::Summary>) {
        if (call.problem.dst_dtype != DType::f64)
          return scan_by(std::type_identity<NarrowProductRun>());
      }
      scan_by(std::type_identity<ScannedRun<TensorScan<S>>>());
    });
  }

  static void by_tiles(const Call<Op>& call) {
    visit_summary(call.problem, [&]<class S>(S) {
      scan_tiles(gpu_of(call.device),
                 TensorScan<S>(call.problem, call.in.src.data, call.out.dst.data),
                 call.template scratch<ScanTiling<S>>());
    });
  }

  static void by_lines(const Call<Op>& call) {
    visit_summary(call.problem, [&]<class S>(S) {
      scan_lines(gpu_of(call.device),
                 TensorScan<S>(call.problem, call.in.src.data, call.out.dst.data));
    });
  }

  static KernelTable<Op> table() {
    static constexpr Packing<Op> kPacking{.alike = {"src", "dst"}};
    static constexpr Kernel<Op> kTable[] = {
        {"cuda.scan_columns", kPacking, decline_if<Op, unsuited_to_columns>,
         reserve_for<ScanColumns>, by_columns},
        {"cuda.scan_tiles", kPacking, decline_if<Op, unsuited_to_tiles>, reserve_for<ScanTiling>,
         by_tiles},
        {"cuda.scan_lines", kPacking, nullptr, nullptr, by_lines}};
    return kTable;
  }
};

}  // namespace tenon::detail::cuda
