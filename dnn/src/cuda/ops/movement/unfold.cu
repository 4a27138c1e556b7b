#include "common/math/numbers.h"
#include "common/ops/movement/unfold.h"
#include "cuda/engines/combs/combs.cuh"

// In Unfold, a thread copies one row of the taps of one window. Neighbouring threads have
// neighbouring windows, so each of their stores is coalesced, and their loads share cache lines.
//
// In Fold, a thread sums one pixel over the windows that hold it, so it needs no atomics. It
// takes that pixel of several planes, as a comb (see combs.cuh), so that it finds the windows once.

namespace tenon::detail {
namespace cuda {
namespace {

/// Windows, counted in I, with what it takes to divide by their sizes.
template <class I>
struct UnfoldAxis {
  using U = std::make_unsigned_t<I>;

  I extent, count, size, stride, dilation, before;
  Divider<U> by_extent, by_count, by_size, by_stride, by_dilation;

  explicit UnfoldAxis(const Windows& axis)
      : extent(static_cast<I>(axis.extent)),
        count(static_cast<I>(axis.count)),
        size(static_cast<I>(axis.size)),
        stride(static_cast<I>(axis.stride)),
        dilation(static_cast<I>(axis.dilation)),
        before(static_cast<I>(axis.before)),
        by_extent(std::max<int64_t>(axis.extent, 1)),
        by_count(axis.count),
        by_size(axis.size),
        by_stride(axis.stride),
        by_dilation(axis.dilation) {}

  __device__ I pixel_of(U window, U tap) const {
    return static_cast<I>(window) * stride + static_cast<I>(tap) * dilation - before;
  }
  __device__ bool holds(I pixel) const { return static_cast<U>(pixel) < static_cast<U>(extent); }

  /// The windows that reach over a pixel, and its distance from the start of the first of them.
  struct Around {
    I begin, end, distance;
  };

  __device__ Around around(U pixel) const {
    const I place = static_cast<I>(pixel) + before;
    const I beyond = place - (size - 1) * dilation;
    const I begin = beyond > 0 ? over_stride(beyond - 1) + 1 : 0;
    return {begin, std::min<I>(over_stride(place) + 1, count), place - begin * stride};
  }

  /// Calls `f(window, tap)` for those that have the pixel as a tap.
  template <class F>
  __device__ void for_each_tap(Around windows, const F& f) const {
#pragma unroll 1
    for (; windows.begin < windows.end; ++windows.begin, windows.distance -= stride) {
      auto tap = static_cast<U>(windows.distance);
      if (by_dilation.split(tap) == 0) f(windows.begin, static_cast<I>(tap));
    }
  }

 private:
  __device__ I over_stride(I distance) const {
    auto quotient = static_cast<U>(distance);
    by_stride.split(quotient);
    return static_cast<I>(quotient);
  }
};

template <class I>
struct UnfoldJob {
  UnfoldAxis<I> deep, down, across;
  I windows;

  explicit UnfoldJob(const Unfolding& unfolding)
      : deep(unfolding.axes[0]),
        down(unfolding.axes[1]),
        across(unfolding.axes[2]),
        windows(static_cast<I>(unfolding.windows())) {}
};

/// Calls `f(job)` with one that counts in 32 bits if they suffice.
template <class F>
void visit_unfold_job(const Unfolding& unfolding, const F& f) {
  int64_t most =
      unfolding.planes * std::max(unfolding.pixels(), unfolding.taps() * unfolding.windows());
  for (const Windows& axis : unfolding.axes)
    most = std::max(most, axis.before + axis.extent + axis.after + axis.stride);
  most <= INT32_MAX - kInFlight ? f(UnfoldJob<int32_t>(unfolding))
                                : f(UnfoldJob<int64_t>(unfolding));
}

template <class I, class Unit>
__global__ void __launch_bounds__(kThreads)
    unfold_kernel(const __grid_constant__ UnfoldJob<I> job, int64_t tasks,
                  const Unit* __restrict__ src, Unit* __restrict__ dst) {
  using U = std::make_unsigned_t<I>;
  const auto& [deep, down, across, windows] = job;
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    auto rest = static_cast<U>(task);
    const U window_x = across.by_count.split(rest);
    const U window_y = down.by_count.split(rest);
    const U window_z = deep.by_count.split(rest);
    Unit* const to =
        dst + (static_cast<I>(task) + static_cast<I>(rest) * (across.size - 1) * windows);
    const I y = down.pixel_of(window_y, down.by_size.split(rest));
    const I z = deep.pixel_of(window_z, deep.by_size.split(rest));
    const bool has_row = deep.holds(z) && down.holds(y);
    const I row = has_row ? (static_cast<I>(rest) * deep.extent + z) * down.extent + y : 0;
    for (I first = 0; first < across.size; first += kInFlight) {
      Unit units[kInFlight]{};
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (!has_row || first + k >= across.size) continue;
        const I x = across.pixel_of(window_x, first + k);
        if (across.holds(x)) units[k] = src[row * across.extent + x];
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (first + k < across.size) to[(first + k) * windows] = units[k];
      }
    }
  }
}

template <class I, class T>
__global__ void __launch_bounds__(kThreads)
    fold_windows_kernel(const __grid_constant__ UnfoldJob<I> job, int64_t planes, int64_t tasks,
                        const T* src, T* dst) {
  const auto& [deep, down, across, windows] = job;
  const int64_t src_plane = int64_t{deep.size} * down.size * across.size * windows;
  const int64_t dst_plane = int64_t{deep.extent} * down.extent * across.extent;
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    auto group = static_cast<std::make_unsigned_t<I>>(task);
    const auto columns = across.around(across.by_extent.split(group));
    const auto rows = down.around(down.by_extent.split(group));
    const auto layers = deep.around(deep.by_extent.split(group));
    const auto plane = static_cast<int64_t>(group) * kTeeth<T>;
    const auto count = static_cast<int>(std::min<int64_t>(planes - plane, +kTeeth<T>));
    ToothSums<T> sums;
    job.deep.for_each_tap(layers, [&](I window_z, I tap_z) {
      job.down.for_each_tap(rows, [&](I window_y, I tap_y) {
        const I row = (tap_z * job.down.size + tap_y) * job.across.size * job.windows +
                      (window_z * job.down.count + window_y) * job.across.count;
        job.across.for_each_tap(columns, [&](I window_x, I tap_x) {
          sums.add(FewTeeth<const T>{src, plane * src_plane + row + tap_x * job.windows + window_x,
                                     src_plane, count});
        });
      });
    });
    // The task counts one plane for each group before its own.
    sums.store(FewTeeth<T>{dst, task + (plane - static_cast<int64_t>(group)) * dst_plane, dst_plane,
                           count});
  }
}

void unfold_windows(const Call<Unfold>& call) {
  if (call.out.dst.layout.empty()) return;
  const CudaDevice& gpu = gpu_of(call.device);
  const int64_t tasks = call.out.dst.layout.numel() / call.problem.axes[2].size;
  visit_size(size_of(call.problem.dtype), [&]<class Unit>(Unit) {
    visit_unfold_job(call.problem, [&]<class I>(const UnfoldJob<I>& job) {
      launch(gpu, unfold_kernel<I, Unit>, grid_for(gpu, tasks), job, tasks, call.in.src.as<Unit>(),
             call.out.dst.as<Unit>());
    });
  });
}

void fold_windows(const Call<tenon::Fold>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const int64_t planes = call.problem.planes;
  visit_float(call.problem.dtype, [&]<class T>(T) {
    const int64_t tasks = ceil_div(planes, kTeeth<T>) * call.problem.pixels();
    visit_unfold_job(call.problem, [&]<class I>(const UnfoldJob<I>& job) {
      launch(gpu, fold_windows_kernel<I, T>, grid_for(gpu, tasks), job, planes, tasks,
             call.in.src.as<T>(), call.out.dst.as<T>());
    });
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Unfold> kernel_table<Unfold, Backend::cuda>() {
  static constexpr Kernel<Unfold> kTable[] = {
      {.name = "cuda.taps", .packing = kUnfoldPacking, .run = cuda::unfold_windows}};
  return kTable;
}

template <>
KernelTable<tenon::Fold> kernel_table<tenon::Fold, Backend::cuda>() {
  static constexpr Kernel<tenon::Fold> kTable[] = {
      {.name = "cuda.gather", .packing = kUnfoldPacking, .run = cuda::fold_windows}};
  return kTable;
}

}  // namespace tenon::detail
