#include "common/ops/image/roi_pool.h"
#include "cuda/device/addresses.cuh"
#include "cuda/device/divider.cuh"
#include "cuda/ops/image/boxes.h"

// Forward, a thread takes one bin of one channel, in the order in which they lie in memory.
//
// The gradient uses no atomics. A warp keeps a band of the pixels of one plane in shared memory,
// and goes through the boxes that point into that band, in order. Its lanes add 32 elements at a
// time, and take turns where they point to the same pixel. So each element of grad_dst is read
// about once, however many boxes overlap, and grad_src is written once.

namespace tenon::detail {
namespace cuda {
namespace {

template <class W>
struct RoiPoolScratch {
  BatchIndices samples;
  BinGrid<W>* grids;

  RoiPoolScratch(const BoxPooling& pooling, const Device& /*device*/, Arena& arena)
      : samples(pooling.boxes, arena), grids(arena.take<BinGrid<W>>(pooling.boxes)) {}
};

template <class W>
__global__ void __launch_bounds__(kThreads)
    bin_grids_kernel(const BoxPooling pooling, const BoxArray boxes, W scale, BinGrid<W>* grids) {
  for (int64_t box = thread_in_grid(); box < pooling.boxes; box += grid_threads())
    grids[box] = BinGrid<W>::of(pooling, boxes.sample(box), boxes.corners<W>(box), scale);
}

/// Finds the box, the channel and the bin of an element of dst.
struct RoiPoolPlaces {
  /// One of the two divisors for the channels is 1, as the layout has it.
  Divider<uint64_t> inner_channels, across, down, outer_channels;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    roi_pool_kernel(const BoxPooling pooling, const RoiPoolPlaces places, const int64_t* samples,
                    const BinGrid<Wide<T>>* grids, const T* src, int64_t size, T* dst,
                    int32_t* index) {
  using W = Wide<T>;
  const auto steps = PlaneSteps::of(pooling, pooling.pixels());
  const auto width = static_cast<int32_t>(pooling.width);
  for (int64_t at = thread_in_grid(); at < size; at += grid_threads()) {
    auto box = static_cast<uint64_t>(at);
    uint64_t channel = places.inner_channels.split(box);
    const auto across = static_cast<int64_t>(places.across.split(box));
    const auto down = static_cast<int64_t>(places.down.split(box));
    channel += places.outer_channels.split(box);
    const PixelInterval rows = grids[box].rows[down];
    const PixelInterval columns = grids[box].columns[across];
    W best = 0;
    int32_t where = -1;
    if (rows.size() > 0 && columns.size() > 0) {
      const T* const plane =
          src + samples[box] * pooling.channels * pooling.pixels() + channel * steps.channel;
      best = -std::numeric_limits<W>::infinity();
      where = rows.begin * width + columns.begin;
      for (int32_t y = rows.begin; y < rows.end; ++y) {
#pragma unroll 4
        for (int32_t pixel = y * width + columns.begin; pixel < y * width + columns.end; ++pixel) {
          const W x = widen(plane[pixel * steps.pixel]);
          if (!(x <= best) && !std::isnan(best)) best = x, where = pixel;
        }
      }
    }
    dst[at] = narrow<T>(best);
    if (index != nullptr) index[at] = where;
  }
}

void roi_pool(const Call<RoiPool>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const BoxPooling& pooling = call.problem;
  const BoxArray boxes{call.in.boxes};
  visit_float(pooling.dtype, [&]<class T>(T) {
    using W = Wide<T>;
    const auto scratch = call.scratch<RoiPoolScratch<W>>();
    const int64_t* const samples = scratch.samples.checked(gpu, boxes, call.problem.rule);
    const int64_t size = call.out.dst.layout.numel();
    if (size == 0) return;
    launch(gpu, bin_grids_kernel<W>, grid_for(gpu, pooling.boxes), pooling, boxes,
           static_cast<W>(call.param.spatial_scale), scratch.grids);
    using By = Divider<uint64_t>;
    const int64_t inner = pooling.channels_last ? pooling.channels : 1;
    launch(
        gpu, roi_pool_kernel<T>, grid_for(gpu, size), pooling,
        {By(inner), By(pooling.bins_across), By(pooling.bins_down), By(pooling.channels / inner)},
        samples, scratch.grids, call.in.src.as<T>(), size, call.out.dst.as<T>(),
        data_of<int32_t>(call.out.index));
  });
}

constexpr int kRoiPlanes = kThreads / kWarp;  ///< In a block of the gradient: one for each warp.
constexpr int kRoiBandBytes = 4096;

struct RoiUnpoolScratch {
  BatchIndices samples;
  PixelInterval* reaches;  ///< For each box, the pixels between which its index points.

  RoiUnpoolScratch(const BoxPooling& pooling, const Device& /*device*/, Arena& arena)
      : samples(pooling.boxes, arena), reaches(arena.take<PixelInterval>(pooling.boxes)) {}
};

/// A block takes a box.
__global__ void __launch_bounds__(kThreads)
    roi_reach_kernel(const BoxPooling pooling, const int32_t* index, PixelInterval* reaches) {
  auto& of_warps = shared<PixelInterval[kRoiPlanes], struct WarpReaches>();
  const auto join = [](PixelInterval a, PixelInterval b) {
    return PixelInterval{std::min(a.begin, b.begin), std::max(a.end, b.end)};
  };
  const int64_t size = pooling.channels * pooling.bins();
  for (int64_t box = blockIdx.x; box < pooling.boxes; box += gridDim.x) {
    PixelInterval reach{INT32_MAX, 0};
#pragma unroll 4
    for (int64_t i = thread_in_block(); i < size; i += kThreads) {
      const int32_t pixel = index[box * size + i];
      if (is_inside(pixel, pooling.pixels())) reach = join(reach, {pixel, pixel + 1});
    }
    for (int step = 1; step < kWarp; step *= 2) {
      reach = join(reach, {__shfl_xor_sync(kAllLanes, reach.begin, step),
                           __shfl_xor_sync(kAllLanes, reach.end, step)});
    }
    __syncthreads();  // The previous box has been read.
    if (lane() == 0) of_warps[thread_in_block() / kWarp] = reach;
    __syncthreads();
    if (thread_in_block() != 0) continue;
    for (const PixelInterval other : of_warps) reach = join(reach, other);
    reaches[box] = reach;
  }
}

/// The whole warp calls this. Lanes that share a pixel add in their order, and -1 is no pixel.
template <class W>
__device__ void add_in_turns(W* sums, int pixel, W term) {
  const int turn = __popc(__match_any_sync(kAllLanes, pixel) & ((1U << lane()) - 1));
  for (int now = 0; __any_sync(kAllLanes, pixel >= 0 && turn >= now); ++now) {
    if (pixel >= 0 && turn == now) sums[pixel] += term;
    __syncwarp();
  }
}

/// Takes the lanes of a warp through one channel of a list of boxes, kWarp bins at a time. A lane
/// divides only to find its first bin.
struct BinWalk {
  struct Place {
    int entry;       ///< Of the list.
    int64_t offset;  ///< Of the bin, in that box.
  };

  PlaneSteps steps;
  int64_t box_size;
  int64_t end;  ///< The offset that a bin after the last would have.
  Divider<uint64_t> by_bins;
  Place leap;  ///< kWarp bins, as whole boxes and the rest.

  explicit BinWalk(const BoxPooling& pooling)
      : steps(PlaneSteps::of(pooling, pooling.bins())),
        box_size(pooling.channels * pooling.bins()),
        end(pooling.bins() * steps.pixel),
        by_bins(pooling.bins()),
        leap{static_cast<int>(kWarp / pooling.bins()), kWarp % pooling.bins() * steps.pixel} {}

  __device__ Place start() const {
    auto entry = static_cast<uint64_t>(lane());
    const auto bin = static_cast<int64_t>(by_bins.split(entry));
    return {static_cast<int>(entry), bin * steps.pixel};
  }

  __device__ void advance(Place& place) const {
    place = {place.entry + leap.entry, place.offset + leap.offset};
    if (place.offset >= end) place = {place.entry + 1, place.offset - end};
  }
};

template <class T>
struct RoiUnpooling {
  using W = Wide<T>;
  static constexpr int kBand = kRoiBandBytes / sizeof(W);

  BoxPooling pooling;
  Divider<uint64_t> by_bands, by_groups;
  BinWalk walk;
  const int64_t* samples;
  const PixelInterval* reaches;
  const T* grad_dst;
  const int32_t* index;
  T* grad_src;

  /// Lists which of the kThreads boxes from `first` on point into a band, and counts them.
  __device__ int list_boxes(int64_t first, int64_t sample, PixelInterval band,
                            uint8_t* list) const {
    const int64_t box = first + thread_in_block();
    const bool reaches_band = box < pooling.boxes && samples[box] == sample &&
                              reaches[box].begin < band.end && reaches[box].end > band.begin;
    const Scan<int> scan = block_scan(reaches_band ? 1 : 0);
    if (reaches_band) list[scan.before] = static_cast<uint8_t>(thread_in_block());
    __syncthreads();
    return scan.total;
  }

  /// A warp adds one channel of those boxes.
  __device__ void add_boxes(int64_t first, const uint8_t* list, int count, int64_t channel,
                            PixelInterval band, W* sums) const {
    const int64_t origin = first * walk.box_size + channel * walk.steps.channel;
    const int32_t* const own_index = opaque(index + origin);
    const T* const own_grads = opaque(grad_dst + origin);
    for (BinWalk::Place place = walk.start(); __any_sync(kAllLanes, place.entry < count);) {
      int32_t pixels[kInFlight];
      T terms[kInFlight]{};
#pragma unroll
      for (int k = 0; k < kInFlight; ++k, walk.advance(place)) {
        pixels[k] = -1;
        if (place.entry >= count) continue;
        const int64_t at = list[place.entry] * walk.box_size + place.offset;
        pixels[k] = own_index[at];
        terms[k] = own_grads[at];
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const bool in_band = pixels[k] >= band.begin && pixels[k] < band.end;
        add_in_turns(sums, in_band ? pixels[k] - band.begin : -1, widen(terms[k]));
      }
    }
  }

  /// The block writes its planes, whose sums are `pitch` apart, in the order of grad_src.
  __device__ void write(const W* sums, int pitch, int64_t sample, int64_t channel,
                        PixelInterval band) const {
    const auto steps = PlaneSteps::of(pooling, pooling.pixels());
    const int thread = thread_in_block();
    const int plane = pooling.channels_last ? thread % kRoiPlanes : thread / kWarp;
    if (channel + plane >= pooling.channels) return;
    T* const dst = grad_src + sample * pooling.channels * pooling.pixels() +
                   (channel + plane) * steps.channel + band.begin * steps.pixel;
    for (int i = pooling.channels_last ? thread / kRoiPlanes : lane(); i < band.size(); i += kWarp)
      dst[i * steps.pixel] = narrow<T>(sums[plane * pitch + i]);
  }
};

/// A task is a band of kRoiPlanes neighbouring planes.
template <class T>
__global__ void __launch_bounds__(kThreads)
    roi_unpool_kernel(const __grid_constant__ RoiUnpooling<T> job, int64_t tasks) {
  using W = Wide<T>;
  constexpr int kBand = RoiUnpooling<T>::kBand;
  // With this pitch, a warp that writes channels-last reads from all the banks.
  constexpr int kPitch = kBand + kWarp / kRoiPlanes;
  auto& sums = shared<W[kRoiPlanes * kPitch], struct BandSums>();
  auto& list = shared<uint8_t[kThreads], struct BandBoxes>();
  const int warp = thread_in_block() / kWarp;
  for (int64_t task = blockIdx.x; task < tasks; task += gridDim.x) {
    auto rest = static_cast<uint64_t>(task);
    const auto start = static_cast<int64_t>(job.by_bands.split(rest)) * kBand;
    const auto channel = static_cast<int64_t>(job.by_groups.split(rest)) * kRoiPlanes;
    const auto sample = static_cast<int64_t>(rest);
    const PixelInterval band{static_cast<int32_t>(start),
                             static_cast<int32_t>(std::min(start + kBand, job.pooling.pixels()))};
    W* const own = sums + warp * kPitch;
    for (int i = lane(); i < band.size(); i += kWarp) own[i] = 0;
    for (int64_t first = 0; first < job.pooling.boxes; first += kThreads) {
      const int count = job.list_boxes(first, sample, band, list);
      if (channel + warp < job.pooling.channels)
        job.add_boxes(first, list, count, channel + warp, band, own);
    }
    __syncthreads();
    job.write(sums, kPitch, sample, channel, band);
    __syncthreads();
  }
}

void roi_pool_backward(const Call<RoiPoolBackward>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const BoxPooling& pooling = call.problem;
  const auto scratch = call.scratch<RoiUnpoolScratch>();
  const int64_t* const samples = scratch.samples.checked(gpu, {call.in.boxes}, call.problem.rule);
  if (call.out.grad_src.layout.empty()) return;
  const int32_t* const index = call.in.index.as<int32_t>();
  launch(gpu, roi_reach_kernel, grid_for(gpu, pooling.boxes, 1), pooling, index, scratch.reaches);
  visit_float(pooling.dtype, [&]<class T>(T) {
    using By = Divider<uint64_t>;
    const int64_t bands = ceil_div(pooling.pixels(), RoiUnpooling<T>::kBand);
    const int64_t groups = ceil_div(pooling.channels, kRoiPlanes);
    const int64_t tasks = pooling.samples * groups * bands;
    launch(gpu, roi_unpool_kernel<T>, grid_for(gpu, tasks, 1),
           {pooling, By(bands), By(groups), BinWalk(pooling), samples, scratch.reaches,
            call.in.grad_dst.as<T>(), index, call.out.grad_src.as<T>()},
           tasks);
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<RoiPool> kernel_table<RoiPool, Backend::cuda>() {
  static constexpr Kernel<RoiPool> kTable[] = {
      {"cuda.bins", kRoiPoolPacking, nullptr, reserve_wide<cuda::RoiPoolScratch>, cuda::roi_pool}};
  return kTable;
}

template <>
KernelTable<RoiPoolBackward> kernel_table<RoiPoolBackward, Backend::cuda>() {
  static constexpr Kernel<RoiPoolBackward> kTable[] = {{"cuda.bands", kRoiPoolPacking, nullptr,
                                                        reserve<cuda::RoiUnpoolScratch>,
                                                        cuda::roi_pool_backward}};
  return kTable;
}

}  // namespace tenon::detail
