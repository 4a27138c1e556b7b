#pragma once

#include "common/dispatch/kernel.h"
#include "cuda/ops/selection/carries.cuh"

// The scans of Cumsum, Cumprod and its gradient. They run along lines, where a line is the elements
// along the chosen axis. Both kernels read and write each element once, and combine them in the
// same order on every run.
//
// `scan_lines` is for short lines, and for many lines that lie side by side in memory. Up to a warp
// of threads walk along a line, scanning by shuffles and keeping the running total in a register.
// The lines themselves supply the parallelism. `scan_tiles` is for long lines, which may be too few
// for that. It cuts them into tiles of up to 32 KiB of summaries. A block scans one tile, and joins
// it to the total of the tiles before it, which it learns from the other blocks (see carries.cuh).
//
// What to scan is given by a job, which is a struct with these members:
//
//   using Summary = S;                                see scanning.h
//   ScanOrder order;
//   void load(const ScanPlaces&, S (&)[n]) const;     the summary of each element alone
//   void store(const ScanPlaces&, const S (&)[n]) const;

namespace tenon::detail::cuda {

/// Evenly spaced elements of a line, which one thread takes.
struct ScanPlaces {
  int64_t offset, stride;
  int count;
  bool starts_line;  ///< Whether the first of them is the first that is scanned.
};

/// Places along a line are counted in the order of scanning, which hides `reverse` from the
/// kernels.
struct ScanOrder {
  Lines lines;
  bool reverse, exclusive;

  /// The places first, first + step, ... of a line, as far as it has them.
  template <int kCount>
  __device__ ScanPlaces places(int64_t line, int64_t first, int step) const {
    const int left = static_cast<int>(std::clamp<int64_t>(lines.length - first, 0, kCount * step));
    return {lines.start(line) + (reverse ? lines.length - 1 - first : first) * lines.inner,
            (reverse ? -step : step) * lines.inner,
            line < lines.count() ? (left + step - 1) / step : 0, first == 0};
  }
};

/// The job that scans src into dst. The switch on the dtype is taken once for a whole array of
/// values, not for each.
template <class S>
struct TensorScan {
  using Summary = S;
  using W = decltype(value_of(S{}));
  /// Whether dst may be narrower than W.
  static constexpr bool kNarrows = sizeof(W) == 4 || std::is_same_v<S, RunningProduct<double>>;

  ScanOrder order;
  const void* src;
  void* dst;
  DType src_dtype, dst_dtype;

  TensorScan(const Scanning& problem, const void* from, void* to)
      : order{problem.lines, problem.reverse, problem.exclusive},
        src(from),
        dst(to),
        src_dtype(problem.src_dtype),
        dst_dtype(problem.dst_dtype) {}

  template <int kCount>
  __device__ void load(const ScanPlaces& at, S (&values)[kCount]) const {
    visit_scanned<W>(src_dtype, [&]<class T>(T) {
      T loaded[kCount];
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        loaded[k] = k < at.count ? static_cast<const T*>(src)[at.offset + k * at.stride] : T{};
      }
#pragma unroll
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number.
      for (int k = 0; k < kCount; ++k) values[k] = S(static_cast<W>(widen(loaded[k])));
    });
  }

  template <int kCount>
  __device__ void store(const ScanPlaces& at, const S (&values)[kCount]) const {
    visit_scanned<W>(dst_dtype, [&]<class T>(T) {
      if constexpr (!std::is_same_v<T, Flag> && (kNarrows || sizeof(T) == 8)) {
#pragma unroll
        for (int k = 0; k < kCount; ++k) {
          if (k < at.count)
            static_cast<T*>(dst)[at.offset + k * at.stride] =
                narrow<T>(static_cast<Wide<T>>(value_of(values[k])));
        }
      }
    });
  }
};

/// A warp takes `across` neighbouring lines at once. Lane i works on line i % across, so that
/// neighbouring lanes read neighbouring memory when the lines lie side by side.
template <class Job>
__global__ void __launch_bounds__(kThreads)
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
__global__ void __launch_bounds__(kThreads, 4)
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
  if (lines.inner >= 8 && lines.count() >= 4096) return "many lines lie side by side";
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
  // When lines lie side by side, a warp takes at least eight, which for 4-byte elements fills a
  // 32-byte sector. It takes 32 if the lines are so many that there are still plenty of warps.
  const bool plenty = lines.count() >= 1024 * gpu.limits().multiprocessors;
  const int most = lines.inner < 8 ? kWarp : plenty ? 1 : 4;
  const int group = power_of_two_for(ceil_div(lines.length, 8), most);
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

  static void reserve_tiles(const Problem<Op>& problem, const Device& device, Arena& arena) {
    visit_summary(problem, [&]<class S>(S) { reserve<ScanTiling<S>>(problem, device, arena); });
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
        {"cuda.scan_tiles", kPacking, decline_if<Op, unsuited_to_tiles>, reserve_tiles, by_tiles},
        {"cuda.scan_lines", kPacking, nullptr, nullptr, by_lines}};
    return kTable;
  }
};

}  // namespace tenon::detail::cuda
