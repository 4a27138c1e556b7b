#include "common/ops/pooling/global_pooling.h"
#include "common/ops/pooling/pooling.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/vectors.cuh"
#include "cuda/engines/map/map.h"
#include "cuda/engines/reducer/reducer.h"
#include "cuda/ops/pooling/small_windows.cuh"

// Max and average pooling, and their gradients. A window is the pixels of src that pool into one
// pixel of dst, and each of them is a tap.
//
// In both directions, a thread owns one pixel of the tensor that is written, and gathers what
// belongs there. Going forward, that is the taps of its window. Going backward, it is the gradients
// of all the windows that contain its pixel, so overlapping windows need no atomics. The lanes of a
// thread's vector are channels in either layout, so the index arithmetic for a window is done once
// for them all. Neighbouring threads take neighbouring vectors of channels if channels are last,
// and otherwise neighbouring pixels, so that their accesses lie close together.
//
// The kernels here take any windows. The common small ones go to those of small_windows.cuh.

namespace tenon::detail {
namespace cuda {
namespace {

/// One thread's share of the tensor that is written.
struct Site {
  int64_t sample, pixel, first_channel;
  int64_t at[3];  ///< The coordinates of the pixel.
};

/// Numbers the Sites of the tensor that is written. A thread takes the vector of channels at
/// `first_channel`, and then every one that is `channel_step` further.
class Sites {
 public:
  Sites(const PoolingShape& of, int64_t Windows::*extent, int lanes, const CudaDevice& gpu)
      : shape(of) {
    int64_t pixels = 1;
    for (int axis = 0; axis < 3; ++axis) {
      extents_[axis] = Divider<uint64_t>(of.axes[axis].*extent);
      pixels *= of.axes[axis].*extent;
    }
    // If there is more than enough work to fill the device, a thread takes up to four vectors of
    // channels, and finds its window once for them all. With channels last, a pixel keeps at least
    // eight threads if it has that many vectors, so that they still cover a cache line.
    const int64_t vectors = ceil_div(of.channels, lanes);
    const int64_t to_fill = int64_t{2048} * gpu.limits().multiprocessors;
    const int64_t turns = std::clamp<int64_t>(of.samples * pixels * vectors / to_fill, 1, 4);
    const int64_t fewest = of.channels_last ? std::min<int64_t>(vectors, 8) : 1;
    const int64_t groups = std::max(ceil_div(vectors, turns), fewest);
    count = of.samples * pixels * groups;
    channel_step = groups * lanes;
    lanes_ = lanes;
    pixels_ = Divider<uint64_t>(pixels);
    groups_ = Divider<uint64_t>(groups);
  }

  __device__ Site operator[](uint64_t i) const {
    uint64_t group = shape.channels_last ? groups_.split(i) : 0;
    uint64_t pixel = pixels_.split(i);
    if (!shape.channels_last) group = groups_.split(i);
    Site site{static_cast<int64_t>(i),
              static_cast<int64_t>(pixel),
              static_cast<int64_t>(group) * lanes_,
              {}};
    site.at[2] = static_cast<int64_t>(extents_[2].split(pixel));
    site.at[1] = static_cast<int64_t>(extents_[1].split(pixel));
    site.at[0] = static_cast<int64_t>(pixel);
    return site;
  }

  PoolingShape shape;
  int64_t count, channel_step;

 private:
  Divider<uint64_t> extents_[3], pixels_, groups_;
  int lanes_;
};

/// A vector of channels in one sample of a tensor.
template <int kLanes>
class Channels {
 public:
  __device__ Channels(const PoolingShape& shape, int64_t pixels, int64_t sample, int64_t channel)
      : pitch_(shape.channels_last ? shape.channels : 1),
        first_{0, lanes_within<kLanes>(channel, shape.channels), shape.channels_last ? 1 : pixels} {
    first_.at = sample * shape.channels * pixels + channel * first_.stride;
  }

  __device__ Slot at(int64_t pixel) const {
    return {first_.at + pixel * pitch_, first_.lanes, first_.stride};
  }

 private:
  int64_t pitch_;
  Slot first_;
};

/// The sums of the taps so far, or their maxima and where those lie.
template <class F>
struct Pooled {
  static constexpr int kLanes = F::kLanes;
  using W = typename F::W;

  typename F::Values values;
  Pack<int64_t, kLanes> pixels;

  __device__ void take(bool is_max, const typename F::Values& x, int64_t pixel) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (!is_max) {
        values[i] += x[i];
      } else {
        const bool wins = replaces_maximum(x[i], values[i]);
        values[i] = wins ? x[i] : values[i];
        pixels[i] = wins ? pixel : pixels[i];
      }
    }
  }

  /// Takes `count` taps along the last axis. It loads three at a time, so that the loads for a row
  /// of the common 3 x 3 window all overlap.
  __device__ void take_row(const PoolingShape& shape, ConstArray src, const Channels<kLanes>& from,
                           int64_t pixel, int64_t count) {
    constexpr int kTaps = 3;
    const int64_t apart = shape.axes[2].dilation;
    for (; count > 0; count -= kTaps, pixel += kTaps * apart) {
      typename F::Raw raw[kTaps];
#pragma unroll
      for (int k = 0; k < kTaps; ++k) {
        if (k < count) raw[k] = F::fetch(src, from.at(pixel + k * apart));
      }
#pragma unroll
      for (int k = 0; k < kTaps; ++k) {
        if (k < count) take(shape.is_max, F::unpack(raw[k], src.dtype), pixel + k * apart);
      }
    }
  }
};

template <class F>
__global__ void __launch_bounds__(kThreads, 2)
    pool_kernel(const __grid_constant__ Sites sites, ConstArray src, Array dst, Array index) {
  constexpr int kLanes = F::kLanes;
  using W = typename F::W;
  const PoolingShape& shape = sites.shape;
  const Windows* const axes = shape.axes;
  for (int64_t i = thread_in_grid(); i < sites.count; i += grid_threads()) {
    const Site site = sites[i];
    const Windows::Taps z = axes[0].taps(site.at[0]);
    const Windows::Taps y = axes[1].taps(site.at[1]);
    const Windows::Taps x = axes[2].taps(site.at[2]);
    const bool has_taps = z.count > 0 && y.count > 0 && x.count > 0;
    const int64_t first =
        has_taps ? (z.first * axes[1].extent + y.first) * axes[2].extent + x.first : -1;
    for (int64_t c = site.first_channel; c < shape.channels; c += sites.channel_step) {
      const Channels<kLanes> from(shape, shape.src_pixels(), site.sample, c);
      Pooled<F> pooled{splat<kLanes>(shape.is_max ? neutral<W>(Reduction::max) : W{0}),
                       splat<kLanes>(first)};
      for (int64_t plane = 0; plane < z.count; ++plane) {
        for (int64_t row = 0; row < y.count; ++row) {
          const int64_t rows = plane * axes[0].dilation * axes[1].extent + row * axes[1].dilation;
          pooled.take_row(shape, src, from, first + rows * axes[2].extent, x.count);
        }
      }
      if (!shape.is_max) {
        const W size = W(z.divisor) * W(y.divisor) * W(x.divisor);
#pragma unroll
        for (W& sum : pooled.values.lanes) sum /= size;
      }
      const Slot to = Channels<kLanes>(shape, shape.dst_pixels(), site.sample, c).at(site.pixel);
      F::store(dst, to, pooled.values);
      if (!index) continue;
      index.dtype == DType::i64
          ? Format<int64_t, kLanes>::store(index, to, pooled.pixels)
          : Format<int32_t, kLanes>::store(index, to, convert<int32_t>(pooled.pixels));
    }
  }
}

/// Adds the gradient of one window to the lanes for which `pixel` was its maximum.
template <class F>
__device__ void add_where_chosen(ConstArray grad_dst, ConstArray index, Slot slot, int64_t pixel,
                                 typename F::Values& sums) {
  const typename F::Raw raw = F::fetch(grad_dst, slot);
  const auto chosen = index.dtype == DType::i64
                          ? Format<int64_t, F::kLanes>::load(index, slot)
                          : convert<int64_t>(Format<int32_t, F::kLanes>::load(index, slot));
  const typename F::Values grads = F::unpack(raw, grad_dst.dtype);
#pragma unroll
  for (int i = 0; i < F::kLanes; ++i) {
    if (chosen[i] == pixel) sums[i] += grads[i];
  }
}

/// Calls `f(window)` for those in `range` that have `element` as a tap.
template <class F>
__device__ void for_each_holder(const Windows& axis, Windows::Range range, int64_t element,
                                const F& f) {
#pragma unroll 1
  for (int64_t window = range.begin; window < range.end; ++window) {
    if (axis.holds(window, element)) f(window);
  }
}

template <class F>
__global__ void __launch_bounds__(kThreads, 2)
    unpool_kernel(const __grid_constant__ Sites sites, ConstArray grad_dst, ConstArray index,
                  Array grad_src) {
  constexpr int kLanes = F::kLanes;
  using W = typename F::W;
  const PoolingShape& shape = sites.shape;
  const Windows* const axes = shape.axes;
  for (int64_t i = thread_in_grid(); i < sites.count; i += grid_threads()) {
    const Site site = sites[i];
    const Windows::Range ranges[] = {axes[0].around(site.at[0]), axes[1].around(site.at[1]),
                                     axes[2].around(site.at[2])};
    for (int64_t c = site.first_channel; c < shape.channels; c += sites.channel_step) {
      const Channels<kLanes> from(shape, shape.dst_pixels(), site.sample, c);
      typename F::Values sums{};
      const auto add_window = [&](int64_t z, int64_t y, int64_t x) {
        const Slot slot = from.at((z * axes[1].count + y) * axes[2].count + x);
        if (shape.is_max) return add_where_chosen<F>(grad_dst, index, slot, site.pixel, sums);
        const typename F::Values grads = F::load(grad_dst, slot);
        const W share = 1 / (W(axes[0].taps(z).divisor) * W(axes[1].taps(y).divisor) *
                             W(axes[2].taps(x).divisor));
#pragma unroll
        for (int l = 0; l < kLanes; ++l) sums[l] += grads[l] * share;
      };
      for_each_holder(axes[0], ranges[0], site.at[0], [&](int64_t z) {
        for_each_holder(axes[1], ranges[1], site.at[1], [&](int64_t y) {
          for_each_holder(axes[2], ranges[2], site.at[2], [&](int64_t x) { add_window(z, y, x); });
        });
      });
      F::store(grad_src, Channels<kLanes>(shape, shape.src_pixels(), site.sample, c).at(site.pixel),
               sums);
    }
  }
}

void pool(const Call<Pooling>& call) {
  if (call.out.dst.layout.empty()) return;
  const uintptr_t addresses = address_of(call.in.src.data) | address_of(call.out.dst.data) |
                              address_of(Array(call.out.index).data);
  if (has_small_windows(call.problem, addresses)) return pool_small_windows(call);
  const CudaDevice& gpu = gpu_of(call.device);
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    const Sites sites(call.problem, &Windows::count, Format<T>::kLanes, gpu);
    launch(gpu, pool_kernel<Format<T>>, grid_for(gpu, sites.count), sites, call.in.src,
           call.out.dst, call.out.index);
  });
}

void unpool(const Call<PoolingBackward>& call) {
  if (call.out.grad_src.layout.empty()) return;
  const uintptr_t addresses = address_of(call.in.grad_dst.data) |
                              address_of(call.out.grad_src.data) |
                              address_of(ConstArray(call.in.index).data);
  if (has_small_windows(call.problem, addresses)) {
    if (common_small_stride(call.problem) == 1) return unpool_small_windows<1>(call);
    if (common_small_stride(call.problem) == 2) return unpool_small_windows<2>(call);
  }
  const CudaDevice& gpu = gpu_of(call.device);
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    const Sites sites(call.problem, &Windows::extent, Format<T>::kLanes, gpu);
    launch(gpu, unpool_kernel<Format<T>>, grid_for(gpu, sites.count), sites, call.in.grad_dst,
           call.in.index, call.out.grad_src);
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Pooling> kernel_table<Pooling, Backend::cuda>() {
  static constexpr Kernel<Pooling> kTable[] = {
      GlobalPooling<cuda::Reducer>::kernel("cuda.sweep"),
      {.name = "cuda.windows", .packing = kPoolingPacking, .run = cuda::pool}};
  return kTable;
}

template <>
KernelTable<PoolingBackward> kernel_table<PoolingBackward, Backend::cuda>() {
  static constexpr Kernel<PoolingBackward> kTable[] = {
      global_pooling_backward<cuda::map>("cuda.map"),
      {.name = "cuda.windows", .packing = kPoolingPacking, .run = cuda::unpool}};
  return kTable;
}

}  // namespace tenon::detail
