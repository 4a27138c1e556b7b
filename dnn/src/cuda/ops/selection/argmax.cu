#include "common/ops/selection/argmax.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/ranking/keys.cuh"

// Argmax and Argmin. An Ordering gives the wanted element the least key (see
// engines/ranking/keys.cuh), so both search each line for its first least key. Each thread keeps
// the best of its own elements in registers, and threads then compare their winners by shuffles. A
// winner is a key and a position, and the position breaks ties, so the order of comparing does not
// matter.

namespace tenon::detail {
namespace cuda {
namespace {

using Winner = Keyed<int64_t>;

/// The least winner of each aligned group of lanes, returned to all of them.
__device__ Winner first_in_group(Winner own, int group) {
  for (int step = group / 2; step > 0; step /= 2) {
    const Winner other{__shfl_xor_sync(kAllLanes, own.position, step),
                       __shfl_xor_sync(kAllLanes, own.key, step)};
    if (other < own) own = other;
  }
  return own;
}

/// How threads share the lines. A `group` of lanes searches one part of a line. If eight or more
/// lines lie side by side, a group is one lane, so that loads coalesce across lines. Long lines are
/// cut into several parts if they are too few to fill the device, and a second launch then picks
/// among the `winners` of the parts.
struct Search {
  int group;
  int64_t part, parts;
  Winner* winners;

  Search(const Ranking& problem, const Device& device, Arena& arena) {
    const Lines& lines = problem.lines;
    const int64_t each = 64 / size_of(problem.dtype);  // Elements that a lane loads at once.
    group = lines.inner >= 8 ? 1 : power_of_two_for(ceil_div(lines.length, each), kWarp);
    const int64_t threads = int64_t{4096} * gpu_of(device).limits().multiprocessors;
    const int64_t wanted =
        std::max<int64_t>(threads / group / std::max<int64_t>(lines.count(), 1), 1);
    const int64_t step = 4 * group * each;
    // The bound keeps positions within a part in 32 bits.
    part = std::clamp<int64_t>(ceil_div(lines.length / wanted, step), 1, (1 << 30) / step) * step;
    parts = ceil_div(lines.length, part);
    winners = arena.take<Winner>(parts > 1 ? lines.count() : 0, parts);
  }
};

/// This lane's first least key, among the packs that it takes of `count` elements.
template <class T, int kWidth>
__device__ Winner search_part(const Keys<T>& keys, const T* src, int count, int member, int group) {
  constexpr int kLoads = kWidth > 1 ? kInFlight : 2 * kInFlight;
  const int step = group * kWidth;
  auto least = std::numeric_limits<KeyFor<T>>::max();
  int position = member * kWidth;
  if (position >= count) return Winner::last();
  for (int first = position; first < count; first += kLoads * step) {
    Pack<T, kWidth> loaded[kLoads];
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      // Past the end it repeats its first load, which cannot win twice.
      const int at = first + k * step < count ? first + k * step : first;
      loaded[k] = load_pack<kWidth>(src + (kWidth > 1 ? at : at * keys.lines.inner));
    }
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        const auto key = keys.ordering.key(loaded[k].lanes[i]);
        if (key < least) position = first + k * step + i;
        least = std::min(least, key);
      }
    }
  }
  return {static_cast<uint64_t>(position), least};
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads)
    search_kernel(const __grid_constant__ Keys<T> keys, const Search search,
                  Divider<uint64_t> lines, int64_t* index) {
  const int shift = __ffs(search.group) - 1;
  const int member = lane() & (search.group - 1);
  const int64_t tasks = keys.lines.count() * search.parts;
  // Whole warps loop together, for the shuffles.
  for (int64_t warp = thread_in_grid() - lane(); warp >> shift < tasks; warp += grid_threads()) {
    const int64_t task = (warp + lane()) >> shift;
    auto part = static_cast<uint64_t>(task);
    const auto line = static_cast<int64_t>(lines.split(part));
    const int64_t begin = static_cast<int64_t>(part) * search.part;
    Winner winner = Winner::last();
    if (task < tasks) {
      const auto count = static_cast<int>(std::min(search.part, keys.lines.length - begin));
      winner = search_part<T, kWidth>(keys, keys.line(line) + begin * keys.lines.inner, count,
                                      member, search.group);
    }
    winner = first_in_group(winner, search.group);
    winner.position += begin;
    if (task >= tasks || member != 0) continue;
    if (search.parts == 1) {
      index[line] = static_cast<int64_t>(winner.position);
    } else {
      search.winners[line * search.parts + part] = winner;
    }
  }
}

/// A block picks the best of the winners of one line's parts.
__global__ void __launch_bounds__(1024) meet_kernel(const Search search, int64_t* index) {
  auto& of_warps = shared<Winner[kWarp], struct OfWarps>();
  const Winner* const winners = search.winners + blockIdx.x * search.parts;
  Winner winner = Winner::last();
#pragma unroll 4
  for (int64_t part = thread_in_block(); part < search.parts; part += block_threads()) {
    const Winner other = winners[part];
    if (other < winner) winner = other;
  }
  winner = first_in_group(winner, kWarp);
  if (lane() == 0) of_warps[thread_in_block() / kWarp] = winner;
  __syncthreads();
  winner =
      first_in_group(lane() < block_threads() / kWarp ? of_warps[lane()] : Winner::last(), kWarp);
  if (thread_in_block() == 0) index[blockIdx.x] = static_cast<int64_t>(winner.position);
}

template <class Op>
void find_extremes(const Call<Op>& call) {
  if (call.problem.is_idle()) return;
  const CudaDevice& gpu = gpu_of(call.device);
  const Lines& lines = call.problem.lines;
  const auto search = call.template scratch<Search>();
  int64_t* const index = call.out.index.template as<int64_t>();
  visit_signed(call.problem.dtype, [&]<class T>(T) {
    const bool aligned =
        lines.inner == 1 && (address_of(call.in.src.data) | lines.length * sizeof(T)) % 16 == 0;
    launch(gpu, aligned ? search_kernel<T, 16 / sizeof(T)> : search_kernel<T, 1>,
           grid_for(gpu, lines.count() * search.parts, kThreads / search.group),
           Keys<T>(call.problem, call.in.src.data), search, Divider<uint64_t>(lines.count()),
           index);
  });
  if (search.parts == 1) return;
  const int threads = kWarp * power_of_two_for(ceil_div(search.parts, 4 * kWarp), kWarp);
  launch(gpu, meet_kernel, {lines.count(), threads}, search, index);
}

template <class Op>
constexpr Kernel<Op> kExtremeKernels[] = {{"cuda.extremes.in_memory",
                                           {.contiguous = {"index"}},
                                           decline_if<Op, unless_axis_moved<Problem<Op>>>,
                                           reserve<Search>,
                                           find_extremes<Op>},
                                          {"cuda.extremes",
                                           {.contiguous = {"src", "index"}},
                                           nullptr,
                                           reserve<Search>,
                                           find_extremes<Op>}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<Argmax> kernel_table<Argmax, Backend::cuda>() {
  return cuda::kExtremeKernels<Argmax>;
}

template <>
KernelTable<Argmin> kernel_table<Argmin, Backend::cuda>() {
  return cuda::kExtremeKernels<Argmin>;
}

}  // namespace tenon::detail
