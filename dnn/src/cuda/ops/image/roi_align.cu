#include "common/ops/image/roi_align.h"
#include "cuda/engines/sampler/separable.cuh"
#include "cuda/ops/image/boxes.h"

// A small launch cuts each box into bins. In RoiAlign a thread then blends the taps of one bin, for
// several channels.
//
// The gradient gathers, so it needs no atomics, and no clearing of its result. A block takes a tile
// of pixels. Its threads test one box each against the tile, and then all go through the boxes that
// reach it, in order. For each, a thread adds the few bins that tap its own pixel.

namespace tenon::detail {
namespace cuda {
namespace {

/// The pixels that a box may tap. It is kept apart from the bins, since every tile reads it.
struct alignas(16) BoxReach {
  int32_t top, bottom, left, right;

  __device__ bool meets(const BoxReach& other) const {
    return top < other.bottom && other.top < bottom && left < other.right && other.left < right;
  }
};

struct RoiAlignScratch {
  BatchIndices indices;
  BoxBins* bins;
  BoxReach* reaches;

  RoiAlignScratch(const RoiAlignProblem& problem, const Device& /*device*/, Arena& arena)
      : indices(problem.boxes, arena),
        bins(arena.take<BoxBins>(problem.boxes)),
        reaches(arena.take<BoxReach>(problem.boxes)) {}
};

__global__ void __launch_bounds__(kThreads)
    cut_boxes_kernel(const BoxAlignment problem, const BoxArray boxes, BoxBins* bins,
                     BoxReach* reaches) {
  for (int64_t box = thread_in_grid(); box < problem.boxes; box += grid_threads()) {
    const BoxBins cut = problem.bins_of(boxes, box);
    const AxisSpan rows = cut.down.reach();
    const AxisSpan columns = cut.across.reach();
    bins[box] = cut;
    reaches[box] = {static_cast<int32_t>(rows.first), static_cast<int32_t>(rows.end),
                    static_cast<int32_t>(columns.first), static_cast<int32_t>(columns.end)};
  }
}

/// An image and the bins of a box are each [planes, pixels, channels].
struct RoiAlignJob {
  BoxPooling sizes;
  int64_t planes;
  int32_t channels;
  const void* src;
  void* dst;
  const int64_t* samples;
  const BoxBins* bins;
  const BoxReach* reaches;

  /// Where a channel starts in the image of a sample, or in the bins of a box.
  __device__ int64_t offset(int64_t item, int64_t pixels, int64_t plane, int64_t channel) const {
    return (item * planes + plane) * pixels * channels + channel;
  }
};

/// A task is a pack of channels, a column and a row of bins, a group of planes, and a box.
template <class F>
__global__ void __launch_bounds__(kThreads)
    roi_align_kernel(const __grid_constant__ RoiAlignJob job,
                     const __grid_constant__ Unraveller<4> unravel, int64_t tasks) {
  using T = typename F::Element;
  using W = typename F::W;
  const BoxPooling& sizes = job.sizes;
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    const std::array<int64_t, 5> at = unravel(task);
    const int64_t channel = at[0] * F::kLanes;
    const int64_t plane = at[3] * kPlanesOfThread<F>;
    const BoxBins box = job.bins[at[4]];
    PlaneSums<F> sums(job.planes - plane);
    if (box.sample >= 0) {
      const TappedImage<F> image{
          static_cast<const T*>(job.src) + job.offset(box.sample, sizes.pixels(), plane, channel),
          job.channels, sizes.dtype};
      box.down.for_each_tap(static_cast<int32_t>(at[2]), [&](int32_t y, double y_weight) {
        box.across.for_each_tap(static_cast<int32_t>(at[1]), [&](int32_t x, double x_weight) {
          const PixelTap<W> taps[] = {
              {y * static_cast<int32_t>(sizes.width) + x, static_cast<W>(y_weight * x_weight)}};
          sums.add(image, sizes.pixels() * job.channels, taps);
        });
      });
    }
    const int64_t bin = at[2] * sizes.bins_across + at[1];
    sums.store(static_cast<T*>(job.dst) + job.offset(at[4], sizes.bins(), plane, channel) +
                   bin * job.channels,
               sizes.bins() * job.channels, sizes.dtype);
  }
}

/// What one block of the gradient takes: a thread for each pack of channels of each pixel.
struct PixelTile {
  int packs, columns, rows;

  explicit PixelTile(int64_t all_packs)
      : packs(power_of_two_for(all_packs, 8)),
        columns(packs > 1 ? 8 : 16),
        rows(kThreads / packs / columns) {}
};

/// Calls `f(box)` for each box of a sample that reaches some pixels, in order. The whole block
/// calls it.
template <class F>
__device__ void for_each_box_at(const RoiAlignJob& job, int64_t sample, const BoxReach& pixels,
                                const F& f) {
  auto& votes = shared<unsigned[kThreads / kWarp], struct BoxVotes>();
  for (int64_t first = 0; first < job.sizes.boxes; first += kThreads) {
    const int64_t own = first + thread_in_block();
    const bool reaches =
        own < job.sizes.boxes && job.samples[own] == sample && pixels.meets(job.reaches[own]);
    const unsigned vote = __ballot_sync(kAllLanes, reaches);
    __syncthreads();  // The votes before these have been read.
    if (lane() == 0) votes[thread_in_block() / kWarp] = vote;
    __syncthreads();
#pragma unroll 1
    for (int warp = 0; warp < kThreads / kWarp; ++warp) {
      for (unsigned rest = votes[warp]; rest != 0; rest &= rest - 1)
        f(first + int64_t{warp} * kWarp + __ffs(static_cast<int>(rest)) - 1);
    }
  }
}

/// Calls `f(bin, weight)` for each bin that taps a pixel.
template <class F>
__device__ void for_each_bin_at(const BinnedAxis& axis, int32_t pixel, const F& f) {
  const AxisSpan bins = axis.bins_near({pixel, pixel + 1});
#pragma unroll 1
  for (auto bin = static_cast<int32_t>(bins.first); bin < bins.end; ++bin) {
    const double weight = axis.weight(bin, pixel);
    if (weight != 0) f(bin, weight);
  }
}

/// The tiles are counted by packs, columns, rows, groups of planes, and samples.
template <class F>
__global__ void __launch_bounds__(kThreads, 2)
    roi_align_backward_kernel(const __grid_constant__ RoiAlignJob job, const PixelTile tile,
                              const __grid_constant__ Unraveller<4> unravel, int64_t tiles) {
  using T = typename F::Element;
  using W = typename F::W;
  const BoxPooling& sizes = job.sizes;
  const int pixel = thread_in_block() / tile.packs;
  for (int64_t task = blockIdx.x; task < tiles; task += gridDim.x) {
    const std::array<int64_t, 5> at = unravel(task);
    const int64_t channel = (at[0] * tile.packs + thread_in_block() % tile.packs) * F::kLanes;
    const int64_t plane = at[3] * kPlanesOfThread<F>;
    const auto left = static_cast<int32_t>(at[1] * tile.columns);
    const auto top = static_cast<int32_t>(at[2] * tile.rows);
    const int32_t x = left + pixel % tile.columns;
    const int32_t y = top + pixel / tile.columns;
    const bool exists = channel < job.channels && x < sizes.width && y < sizes.height;
    PlaneSums<F> sums(job.planes - plane);
    for_each_box_at(
        job, at[4], {top, top + tile.rows, left, left + tile.columns}, [&](int64_t box) {
          if (!exists || !job.reaches[box].meets({y, y + 1, x, x + 1})) return;
          const TappedImage<F> grad{
              static_cast<const T*>(job.src) + job.offset(box, sizes.bins(), plane, channel),
              job.channels, sizes.dtype};
          for_each_bin_at(job.bins[box].down, y, [&](int32_t row, double y_weight) {
            for_each_bin_at(job.bins[box].across, x, [&](int32_t column, double x_weight) {
              const PixelTap<W> taps[] = {{row * static_cast<int32_t>(sizes.bins_across) + column,
                                           static_cast<W>(y_weight * x_weight)}};
              sums.add(grad, sizes.bins() * job.channels, taps);
            });
          });
        });
    if (!exists) continue;
    sums.store(static_cast<T*>(job.dst) + job.offset(at[4], sizes.pixels(), plane, channel) +
                   (y * sizes.width + x) * job.channels,
               sizes.pixels() * job.channels, sizes.dtype);
  }
}

/// Checks the boxes and cuts them, and then calls `f(job, ChannelFormat{})` if there is any work.
template <class Op, class F>
void with_cut_boxes(const Call<Op>& call, const ConstTensorND& src, const TensorND& dst,
                    const F& f) {
  const CudaDevice& gpu = gpu_of(call.device);
  const RoiAlignProblem& problem = call.problem;
  const auto scratch = call.template scratch<RoiAlignScratch>();
  const BoxArray boxes{call.in.boxes};
  const int64_t* const samples = scratch.indices.checked(gpu, boxes, problem.rule);
  if (dst.layout.empty()) return;
  if (problem.has_no_terms()) return gpu.clear(dst.data, dst.layout.span_bytes());
  launch(gpu, cut_boxes_kernel, grid_for(gpu, problem.boxes), problem, boxes, scratch.bins,
         scratch.reaches);
  const int64_t channels = problem.channels_last ? problem.channels : 1;
  const RoiAlignJob job{.sizes = static_cast<const BoxPooling&>(problem),
                        .planes = problem.channels / channels,
                        .channels = static_cast<int32_t>(channels),
                        .src = src.data,
                        .dst = dst.data,
                        .samples = samples,
                        .bins = scratch.bins,
                        .reaches = scratch.reaches};
  visit_channel_format(problem.dtype,
                       has_vector_pixels(src.data, dst.data, channels, problem.dtype),
                       [&](auto format) { f(job, format); });
}

void roi_align(const Call<RoiAlign>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  with_cut_boxes(call, call.in.src, call.out.dst, [&]<class F>(const RoiAlignJob& job, F) {
    const BoxPooling& sizes = job.sizes;
    const int64_t packs = job.channels / F::kLanes;
    const int64_t groups = ceil_div(job.planes, kPlanesOfThread<F>);
    const int64_t tasks = packs * sizes.bins() * groups * sizes.boxes;
    launch(gpu, roi_align_kernel<F>, grid_for(gpu, tasks), job,
           Unraveller<4>({packs, sizes.bins_across, sizes.bins_down, groups}, tasks), tasks);
  });
}

void roi_align_backward(const Call<RoiAlignBackward>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  with_cut_boxes(
      call, call.in.grad_dst, call.out.grad_src, [&]<class F>(const RoiAlignJob& job, F) {
        const int64_t packs = job.channels / F::kLanes;
        const PixelTile tile(packs);
        const std::array<int64_t, 4> counts = {
            ceil_div(packs, tile.packs), ceil_div(job.sizes.width, tile.columns),
            ceil_div(job.sizes.height, tile.rows), ceil_div(job.planes, kPlanesOfThread<F>)};
        const int64_t tiles = counts[0] * counts[1] * counts[2] * counts[3] * job.sizes.samples;
        launch(gpu, roi_align_backward_kernel<F>, grid_for(gpu, tiles, 1), job, tile,
               Unraveller<4>(counts, tiles), tiles);
      });
}

const char* unless_boxes_fit_32_bits(const RoiAlignProblem& problem) {
  const bool fits = fits_32_bits(std::max({problem.pixels(), problem.bins(), problem.channels}));
  return fits || problem.has_no_terms() ? nullptr
                                        : "there are 2^31 pixels, bins or channels, or more";
}

template <class Op, void (*kRun)(const Call<Op>&)>
constexpr Kernel<Op> kRoiAlignKernels[] = {{.name = "cuda.separable",
                                            .packing = kRoiAlignPacking,
                                            .declines = decline_if<Op, unless_boxes_fit_32_bits>,
                                            .workspace = reserve<RoiAlignScratch>,
                                            .run = kRun}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<RoiAlign> kernel_table<RoiAlign, Backend::cuda>() {
  return cuda::kRoiAlignKernels<RoiAlign, cuda::roi_align>;
}

template <>
KernelTable<RoiAlignBackward> kernel_table<RoiAlignBackward, Backend::cuda>() {
  return cuda::kRoiAlignKernels<RoiAlignBackward, cuda::roi_align_backward>;
}

}  // namespace tenon::detail
