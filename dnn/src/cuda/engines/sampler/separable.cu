#include "cuda/engines/combs/combs.cuh"
#include "cuda/engines/sampler/separable.cuh"
#include "cuda/engines/sampler/separable.h"

namespace tenon::detail::cuda {
namespace {

/// As a ChannelFormat, for u8.
struct ByteFormat {
  static constexpr int kLanes = 1;
  using Element = uint8_t;
  using W = double;
  using Values = Pack<W, 1>;
  using Raw = Pack<uint8_t, 1>;

  __device__ static Values unpack(const Raw& raw, DType /*dtype*/) {
    return {static_cast<W>(raw[0])};
  }
  __device__ static void store(uint8_t* dst, DType /*dtype*/, const Values& values) {
    *dst = rounded_byte(values[0]);
  }
};

/// An axis, and room for its taps.
template <class W>
struct ListedAxis {
  AxisMap map;
  ListedTaps<W> taps;
  int64_t run;  // The outputs that one thread lists.

  ListedAxis(const AxisMap& of, Arena& arena)
      : map(of), taps(of.outputs(), of.most_taps(), arena), run(of.least_run()) {}

  int64_t runs() const { return ceil_div(map.outputs(), run); }
};

/// Depth, height and width.
template <class W>
using ListedAxes = std::array<ListedAxis<W>, 3>;

template <class W>
ListedAxes<W> listed_axes(const Resampling& plan, Arena& arena) {
  return {{{plan.depth, arena}, {plan.height, arena}, {plan.width, arena}}};
}

/// Each third of the blocks takes one axis.
template <class W>
__global__ void __launch_bounds__(kWarp, 1)
    list_taps_kernel(const __grid_constant__ ListedAxes<W> axes) {
  const ListedAxis<W>& axis = axes[blockIdx.x % 3];
  const int64_t outputs = axis.map.outputs();
  const int64_t thread = int64_t{blockIdx.x / 3} * block_threads() + thread_in_block();
  for (int64_t first = thread * axis.run; first < outputs; first += grid_threads() / 3 * axis.run)
    axis.map.tabulate({first, std::min(first + axis.run, outputs)}, axis.taps);
}

/// The tasks of a Resampling. A task is one pack of channels of one pixel, in a group of planes.
struct ResamplingJob {
  const void* src;
  void* dst;
  Resampling plan;
  int64_t src_plane, dst_plane;  // In packs.
  int64_t tasks;
  Unraveller<4> unravel;  // To the pack, x, y, z and the group.

  ResamplingJob(const Resampling& of, const void* from, void* to, int64_t packs, int64_t group)
      : src(from),
        dst(to),
        plan(of),
        src_plane(of.input_pixels() * packs),
        dst_plane(of.output_pixels() * packs),
        tasks(dst_plane * ceil_div(of.planes, group)),
        unravel({packs, of.width.outputs(), of.height.outputs(), of.depth.outputs()}, tasks) {}
};

/// Calls `f(input, weight)` for the taps of one output that have a weight.
template <class W, class F>
__device__ void for_each_listed(const ListedTaps<W>& taps, int64_t output, const F& f) {
  const int first = taps.firsts[output];
  const int count = taps.counts[output];
  const W* weight = taps.weights + output;
#pragma unroll 1
  for (int k = 0; k < count; ++k, weight += taps.pitch) {
    if (*weight != 0) f(first + k, *weight);
  }
}

template <class F>
__global__ void __launch_bounds__(kThreads, 3)
    resample_kernel(const __grid_constant__ ResamplingJob job,
                    const __grid_constant__ ListedAxes<typename F::W> axes) {
  using T = typename F::Element;
  using W = typename F::W;
  const Resampling& plan = job.plan;
  const ListedTaps<W>& across = axes[2].taps;
  const auto height = static_cast<int>(plan.height.inputs());
  const auto width = static_cast<int>(plan.width.inputs());
  for (int64_t task = thread_in_grid(); task < job.tasks; task += grid_threads()) {
    const std::array<int64_t, 5> at = job.unravel(task);
    const int64_t plane = at[4] * kPlanesOfThread<F>;
    const TappedImage<F> image{
        static_cast<const T*>(job.src) + (plane * job.src_plane + at[0]) * F::kLanes,
        static_cast<int32_t>(plan.channels), plan.dtype};
    const int first = across.firsts[at[1]];
    const int count = across.counts[at[1]];
    PlaneSums<F> sums(plan.planes - plane);
    for_each_listed(axes[0].taps, at[3], [&](int z, W z_weight) {
      for_each_listed(axes[1].taps, at[2], [&](int y, W y_weight) {
        const auto tap = [&](int k) -> PixelTap<W> {
          const W weight = k < count ? across.weight(at[1], k) : 0;
          return {weight != 0 ? (z * height + y) * width + first + k : kNoPixel,
                  z_weight * y_weight * weight};
        };
#pragma unroll 1
        for (int k = 0; k < count; k += 2) {
          const PixelTap<W> taps[] = {tap(k), tap(k + 1)};
          sums.add(image, job.src_plane * F::kLanes, taps);
        }
      });
    });
    const int64_t pack = task + (plane - at[4]) * job.dst_plane;
    sums.store(static_cast<T*>(job.dst) + pack * F::kLanes, job.dst_plane * F::kLanes, plan.dtype);
  }
}

/// A thread copies a comb whose teeth are the same pixel of several planes.
template <class Unit>
__global__ void __launch_bounds__(kThreads)
    nearest_kernel(const __grid_constant__ ResamplingJob job, int64_t units) {
  const Resampling& plan = job.plan;
  const auto source = [](const ResizedAxis& axis, int64_t i) {
    return axis.from == axis.to ? i : axis.nearest(i);
  };
  for (int64_t task = thread_in_grid(); task < job.tasks; task += grid_threads()) {
    const auto [unit, x, y, z, group] = job.unravel(task);
    const int64_t row =
        source(plan.depth.axis, z) * plan.height.axis.from + source(plan.height.axis, y);
    const int64_t pixel = row * plan.width.axis.from + source(plan.width.axis, x);
    const int64_t plane = group * kTeeth<Unit>;
    const auto planes = static_cast<int>(std::min<int64_t>(plan.planes - plane, +kTeeth<Unit>));
    const FewTeeth<const Unit> from{static_cast<const Unit*>(job.src),
                                    plane * job.src_plane + pixel * units + unit, job.src_plane,
                                    planes};
    // The task counts one plane for each group before its own.
    const FewTeeth<Unit> to{static_cast<Unit*>(job.dst), task + (plane - group) * job.dst_plane,
                            job.dst_plane, planes};
    to.store(from.load());
  }
}

void copy_nearest(const CudaDevice& gpu, const Resampling& plan, const void* src, void* dst) {
  const int64_t bytes = plan.channels * size_of(plan.dtype);
  const int64_t unit = widest_unit(address_of(src) | address_of(dst) | bytes);
  visit_unit(unit, [&]<class Unit>(Unit) {
    const ResamplingJob job(plan, src, dst, bytes / unit, kTeeth<Unit>);
    launch(gpu, nearest_kernel<Unit>, grid_for(gpu, job.tasks), job, bytes / unit);
  });
}

}  // namespace

Resampler::Resampler(const Resampling& plan, const Device& device, Arena& arena)
    : plan_(plan), gpu_(gpu_of(device)), arena_(arena) {
  if (!plan.only_copies)
    visit_wide(plan.sum_dtype(), [&]<class W>(W) { listed_axes<W>(plan, arena); });
}

const char* Resampler::declines(const Resampling& plan) {
  const bool fits = fits_32_bits(plan.input_pixels()) && fits_32_bits(plan.channels);
  return fits || plan.only_copies ? nullptr : "an image has 2^31 pixels or channels, or more";
}

void Resampler::run(const ConstTensorND& inputs, const TensorND& outputs) const {
  if (plan_.only_copies) return copy_nearest(gpu_, plan_, inputs.data, outputs.data);
  const auto blend = [&]<class F>(F) {
    using W = typename F::W;
    Arena arena = arena_;
    const ListedAxes<W> axes = listed_axes<W>(plan_, arena);
    const int64_t runs = std::max({axes[0].runs(), axes[1].runs(), axes[2].runs()});
    launch(gpu_, list_taps_kernel<W>, {3 * grid_for(gpu_, runs, kWarp).blocks, kWarp}, axes);
    const ResamplingJob job(plan_, inputs.data, outputs.data, plan_.channels / F::kLanes,
                            kPlanesOfThread<F>);
    launch(gpu_, resample_kernel<F>, grid_for(gpu_, job.tasks), job, axes);
  };
  if (plan_.dtype == DType::u8) return blend(ByteFormat{});
  visit_channel_format(plan_.dtype,
                       has_vector_pixels(inputs.data, outputs.data, plan_.channels, plan_.dtype),
                       blend);
}

}  // namespace tenon::detail::cuda
