#include "common/ops/selection/cumsum.h"
#include "cuda/ops/selection/carries.cuh"

// Cumsum takes prefix sums along lines, where a line is the elements along the chosen axis. Both
// kernels read and write each element once, and add in the same order on every run.
//
// `scan_lines` is for short lines, and for many lines that lie side by side in memory. Up to a warp
// of threads walk along a line, summing by shuffles and keeping the running total in a register.
// The lines themselves supply the parallelism. `scan_tiles` is for long lines, which may be too few
// for that. It cuts them into tiles of up to 32 KiB of sums. A block scans one tile, and adds the
// sum of the tiles before it, which it learns from the other blocks (see carries.cuh).

namespace tenon::detail {
namespace cuda {
namespace {

/// Reads and writes the tensors as values of type Sum. Places along a line are counted in the order
/// of summing, which hides `reverse` from the kernels. The switch on the dtype is taken once for a
/// whole array of values, not for each.
template <class Sum>
struct Summands {
  const void* src;
  void* dst;
  DType src_dtype, dst_dtype;
  Lines lines;
  bool reverse, exclusive;

  explicit Summands(const Call<Cumsum>& call)
      : src(call.in.src.data),
        dst(call.out.dst.data),
        src_dtype(call.problem.src_dtype),
        dst_dtype(call.problem.dst_dtype),
        lines(call.problem.lines),
        reverse(call.param.reverse),
        exclusive(call.param.exclusive) {}

  /// The places first, first + step, ... of a line, as far as it has them.
  struct Places {
    int64_t offset, stride;
    int count;
  };

  template <int kCount>
  __device__ Places places(int64_t line, int64_t first, int step) const {
    const int left = static_cast<int>(std::clamp<int64_t>(lines.length - first, 0, kCount * step));
    return {lines.start(line) + (reverse ? lines.length - 1 - first : first) * lines.inner,
            (reverse ? -step : step) * lines.inner,
            line < lines.count() ? (left + step - 1) / step : 0};
  }

  template <int kCount>
  __device__ void load(const Places& at, Sum (&values)[kCount]) const {
    visit_summand<Sum>(src_dtype, [&]<class T>(T) {
      T loaded[kCount];
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        loaded[k] = k < at.count ? static_cast<const T*>(src)[at.offset + k * at.stride] : T{};
      }
#pragma unroll
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number.
      for (int k = 0; k < kCount; ++k) values[k] = static_cast<Sum>(widen(loaded[k]));
    });
  }

  template <int kCount>
  __device__ void store(const Places& at, const Sum (&values)[kCount]) const {
    visit_summand<Sum>(dst_dtype, [&]<class T>(T) {
      if constexpr (!std::is_same_v<T, Flag> && (sizeof(Sum) == 4 || sizeof(T) == 8)) {
#pragma unroll
        for (int k = 0; k < kCount; ++k) {
          if (k < at.count)
            static_cast<T*>(dst)[at.offset + k * at.stride] =
                narrow<T>(static_cast<Wide<T>>(values[k]));
        }
      }
    });
  }
};

/// A warp takes `across` neighbouring lines at once. Lane i works on line i % across, so that
/// neighbouring lanes read neighbouring memory when the lines lie side by side.
template <class Sum>
__global__ void __launch_bounds__(kThreads)
    scan_lines_kernel(const __grid_constant__ Summands<Sum> tensors, int across) {
  constexpr int kCount = 8;
  const int group = kWarp / across;
  const int member = lane() / across;
  for (int64_t warp = thread_in_grid() / kWarp; warp * across < tensors.lines.count();
       warp += grid_threads() / kWarp) {
    const int64_t line = std::min(warp * across + lane() % across, tensors.lines.count());
    Total<Sum> total = 0;
    for (int64_t first = 0; first < tensors.lines.length; first += kCount * group) {
      const auto at = tensors.template places<kCount>(line, first + member, group);
      Sum values[kCount];
      tensors.load(at, values);
      const auto base = static_cast<Sum>(total);
      Sum carry = 0;
#pragma unroll
      for (Sum& value : values) {
        const Scan<Sum> scan = warp_scan(value, across);
        value = base + (carry + (tensors.exclusive ? scan.before : scan.before + value));
        carry += scan.total;
      }
      total += carry;
      tensors.store(at, values);
    }
  }
}

template <class Sum>
constexpr int kEachInTile = 128 / sizeof(Sum);

/// A block scans one tile. For coalescing, thread t loads and stores its stripe: elements t, t +
/// threads, and so on. But the cheapest scan has each thread add up a run of consecutive elements,
/// which leaves only one value for each thread to scan across the block. Shared memory converts
/// between stripes and runs. A gap after each run keeps the threads on different banks.
template <class Sum>
__global__ void __launch_bounds__(kThreads, 4)
    scan_tiles_kernel(const __grid_constant__ Summands<Sum> tensors, const Carries<Sum> carries,
                      unsigned lines) {
  constexpr int kCount = kEachInTile<Sum>;
  Sum* const staged = dynamic_shared<Sum>();
  const auto thread = static_cast<unsigned>(thread_in_block());
  Sum* const run = staged + thread * (kCount + 1);
  Sum* const stripe = staged + thread + thread / kCount;
  const int pitch = block_threads() + block_threads() / kCount;

  const auto ticket = static_cast<unsigned>(carries.take_ticket());
  const int64_t line = ticket % lines;  // Lines that lie side by side then meet in the cache.
  const int64_t tile = ticket / lines;
  const auto at = tensors.template places<kCount>(line, tile * kCount * block_threads() + thread,
                                                  block_threads());
  Sum values[kCount];
  tensors.load(at, values);
#pragma unroll
  for (int k = 0; k < kCount; ++k) stripe[k * pitch] = values[k];
  __syncthreads();

  Sum total = 0;
#pragma unroll
  for (int k = 0; k < kCount; ++k) {
    const Sum before = total;
    total += run[k];
    run[k] = tensors.exclusive ? before : total;
  }
  const Scan<Sum> scan = block_scan(total);
  const Sum base = carries.sum_before(line, tile, scan.total);
#pragma unroll
  for (int k = 0; k < kCount; ++k) run[k] = base + (scan.before + run[k]);
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kCount; ++k) values[k] = stripe[k * pitch];
  tensors.store(at, values);
}

template <class Sum>
struct Tiling {
  int threads;
  int64_t tiles;  // In a line.
  Carries<Sum> carries;

  Tiling(const Problem<Cumsum>& problem, const Device& /*device*/, Arena& arena)
      : threads(kWarp * power_of_two_for(ceil_div(problem.lines.length, kWarp * kEachInTile<Sum>),
                                         kThreads / kWarp)),
        tiles(ceil_div(problem.lines.length, threads * kEachInTile<Sum>)),
        carries(problem.lines.count(), tiles, arena) {}
};

const char* unsuited_to_tiles(const Problem<Cumsum>& problem) {
  const Lines& lines = problem.lines;
  if (lines.length <= 512) return "the lines are short";
  if (lines.inner >= 8 && lines.count() >= 4096) return "many lines lie side by side";
  return fits_32_bits(lines.count() * ceil_div(lines.length, 512)) ? nullptr
                                                                   : "there are too many tiles";
}

void reserve_tiles(const Problem<Cumsum>& problem, const Device& device, Arena& arena) {
  problem.visit_sum([&]<class Sum>(Sum) { reserve<Tiling<Sum>>(problem, device, arena); });
}

void scan_tiles(const Call<Cumsum>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  call.problem.visit_sum([&]<class Sum>(Sum) {
    const auto tiling = call.scratch<Tiling<Sum>>();
    tiling.carries.reset(gpu);
    const auto bytes = static_cast<int>(tiling.threads * (kEachInTile<Sum> + 1) * sizeof(Sum));
    launch(gpu, scan_tiles_kernel<Sum>,
           {call.problem.lines.count() * tiling.tiles, tiling.threads, bytes}, Summands<Sum>(call),
           tiling.carries, static_cast<unsigned>(call.problem.lines.count()));
  });
}

void scan_lines(const Call<Cumsum>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Lines& lines = call.problem.lines;
  if (lines.count() == 0) return;
  // When lines lie side by side, a warp takes at least eight, which for 4-byte elements fills a
  // 32-byte sector. It takes 32 if the lines are so many that there are still plenty of warps.
  const bool plenty = lines.count() >= 1024 * gpu.limits().multiprocessors;
  const int most = lines.inner < 8 ? kWarp : plenty ? 1 : 4;
  const int group = power_of_two_for(ceil_div(lines.length, 8), most);
  constexpr int kFewThreads = 2 * kWarp;  // So that few lines still reach every multiprocessor.
  const Grid grid{std::min<int64_t>(ceil_div(lines.count(), kFewThreads / group), 1 << 16),
                  kFewThreads};
  call.problem.visit_sum([&]<class Sum>(Sum) {
    launch(gpu, scan_lines_kernel<Sum>, grid, Summands<Sum>(call), kWarp / group);
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Cumsum> kernel_table<Cumsum, Backend::cuda>() {
  static constexpr Packing<Cumsum> kPacking{.alike = {"src", "dst"}};
  static constexpr Kernel<Cumsum> kTable[] = {
      {"cuda.scan_tiles", kPacking, decline_if<Cumsum, cuda::unsuited_to_tiles>,
       cuda::reserve_tiles, cuda::scan_tiles},
      {"cuda.scan_lines", kPacking, nullptr, nullptr, cuda::scan_lines}};
  return kTable;
}

}  // namespace tenon::detail
