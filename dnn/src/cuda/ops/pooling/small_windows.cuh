#pragma once

#include "common/ops/pooling/pooling.h"
#include "cuda/device/addresses.cuh"
#include "cuda/device/divider.cuh"
#include "cuda/device/vectors.cuh"

// Pooling by windows of up to 3 x 3 adjacent pixels, which is nearly all that models use, and its
// gradient. As in pooling.cu, a thread gathers what belongs to its own pixels, for a vector of
// channels. Here it has no loops: it loads the largest neighbourhood that it could need, so all its
// loads are in flight together. A coordinate that is outside the window or the image is replaced
// with the nearest that is inside, so no load needs a test either. Offsets within a sample have 32
// bits.
//
// Going backward, a thread owns a cell: the stride x stride pixels at which one window starts. They
// lie in the same few windows, whose gradients and indices it therefore loads only once.

namespace tenon::detail::cuda {

inline constexpr int kSmallWindow = 3;

/// The members of Windows, for an axis of small windows.
struct SmallAxis {
  int extent, count, size, stride, before, after;
  bool count_padding;

  explicit SmallAxis(const Windows& of)
      : extent(static_cast<int>(of.extent)),
        count(static_cast<int>(of.count)),
        size(static_cast<int>(of.size)),
        stride(static_cast<int>(of.stride)),
        before(static_cast<int>(of.before)),
        after(static_cast<int>(of.after)),
        count_padding(of.count_padding) {}

  /// Whether the windows are small, and each has a tap.
  static bool takes(const Windows& of) {
    return !of.adaptive && of.size <= kSmallWindow && of.stride <= kSmallWindow &&
           of.dilation == 1 && of.before < of.size && of.after < of.size;
  }

  __device__ int start(int window) const { return window * stride - before; }
  /// The first and the last tap.
  __device__ int first(int window) const { return std::max(start(window), 0); }
  __device__ int last(int window) const { return std::min(start(window) + size, extent) - 1; }
  __device__ int divisor(int window) const {
    return count_padding ? std::min(size, extent + after - start(window))
                         : last(window) - first(window) + 1;
  }
};

/// One thread's vector of channels, and its place among the windows or the cells.
struct Spot {
  int y, x;
  int sample, channel;
  int lanes;  ///< How many of its channels exist.
};

/// Numbers the Spots of a call. Where channels are not last, all the planes count as the channels
/// of one sample, so that few lanes are idle.
struct Spots {
  SmallAxis down, along;
  int channels;
  int64_t count;
  Divider<uint32_t> height, width, vectors;
  float shares[kSmallWindow * kSmallWindow + 1] = {};  // 1 / n at n.

  Spots(const PoolingShape& shape, int64_t rows, int64_t columns, int lanes)
      : down(shape.axes[1]),
        along(shape.axes[2]),
        channels(static_cast<int>(shape.channels * (shape.channels_last ? 1 : shape.samples))),
        count((shape.channels_last ? shape.samples : 1) * ceil_div(channels, lanes) * rows *
              columns),
        height(rows),
        width(columns),
        vectors(ceil_div(channels, lanes)) {
    for (int n = 1; n < std::ssize(shares); ++n) shares[n] = 1 / static_cast<float>(n);
  }

  /// What an average multiplies the sum of a window by.
  __device__ float share(int y, int x) const { return shares[down.divisor(y) * along.divisor(x)]; }

  template <int kLanes, bool kChannelsLast>
  __device__ Spot at(uint32_t i) const {
    const uint32_t vector = kChannelsLast ? vectors.split(i) : 0;
    const auto x = static_cast<int>(width.split(i));
    const auto y = static_cast<int>(height.split(i));
    if (kChannelsLast)
      return {y, x, static_cast<int>(i), static_cast<int>(vector) * kLanes, kLanes};
    const int plane = static_cast<int>(i) * kLanes;
    return {y, x, 0, plane, channels - plane};
  }
};

/// A Spot's channels in one tensor, at any pixel. T may be const.
template <class T, int kLanes, bool kChannelsLast>
class SpotChannels {
  using Element = std::remove_const_t<T>;
  using W = Wide<Element>;
  using F = Format<std::conditional_t<kIsHalf<Element>, Half, Element>, kLanes>;

 public:
  __device__ SpotChannels(T* tensor, const Spots& spots, const Spot& spot, int pixels)
      : first_(tensor + (kChannelsLast
                             ? int64_t{spot.sample} * (pixels * spots.channels) + spot.channel
                             : int64_t{spot.channel} * pixels)),
        pitch_(kChannelsLast ? spots.channels : 1) {
    // A lane that has no plane repeats the last one.
#pragma unroll
    for (int i = 0; i < kLanes; ++i)
      starts_[i] = kChannelsLast ? i : std::min(i, spot.lanes - 1) * pixels;
  }

  __device__ Pack<W, kLanes> load(int pixel) const {
    if constexpr (kChannelsLast) {
      const auto raw = *reinterpret_cast<const typename F::Raw*>(at(0, pixel));
      return F::unpack(raw, dtype_of<Element>);
    } else {
      Pack<W, kLanes> values;
#pragma unroll
      for (int i = 0; i < kLanes; ++i) values[i] = widen(*at(i, pixel));
      return values;
    }
  }

  __device__ void store(int pixel, const Pack<W, kLanes>& values) const {
    Pack<Element, kLanes> elements;
    if constexpr (kIsHalf<Element>) {
      typename F::Raw pairs;
#pragma unroll
      for (int i = 0; i < kLanes; i += 2)
        pairs[i / 2] = narrow_pair<Element>(values[i], values[i + 1]);
      elements = same_bits<Pack<Element, kLanes>>(pairs);
    } else {
      elements = values;
    }
    if constexpr (kChannelsLast) {
      *reinterpret_cast<typename F::Raw*>(at(0, pixel)) = same_bits<typename F::Raw>(elements);
    } else {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) *at(i, pixel) = elements[i];
    }
  }

 private:
  __device__ T* at(int lane, int pixel) const {
    return opaque(first_) + (starts_[lane] + pixel * pitch_);
  }

  T* first_;
  unsigned pitch_, starts_[kLanes];
};

/// Whether a later tap is the first NaN, or larger than all before it.
template <class W>
__device__ bool replaces_maximum(W tap, W maximum) {
  const bool exceeds = !(tap <= maximum), is_open = !std::isnan(maximum);
  return exceeds & is_open;  // With &&, each lane would branch.
}

/// The larger of two numbers, or NaN if either is.
__device__ inline float larger_or_nan(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
#else
  return combine(Reduction::max, a, b);
#endif
}

template <class T, bool kChannelsLast>
__global__ void __launch_bounds__(kThreads, 3)
    small_pool_kernel(const __grid_constant__ Spots spots, bool is_max, const T* src, T* dst,
                      Array index) {
  constexpr int kLanes = 16 / sizeof(T);
  using Values = Pack<float, kLanes>;
  if (thread_in_grid() >= spots.count) return;
  const SmallAxis& down = spots.down;
  const SmallAxis& along = spots.along;
  const Spot spot = spots.at<kLanes, kChannelsLast>(static_cast<uint32_t>(thread_in_grid()));
  const SpotChannels<const T, kLanes, kChannelsLast> from(src, spots, spot,
                                                          down.extent * along.extent);
  const int top = down.first(spot.y), bottom = down.last(spot.y);
  const int left = along.first(spot.x), right = along.last(spot.x);
  // Calls `take(values, pixel, is_new)` for the taps after the first, in order. One that is not new
  // has come before, so a maximum need not ask.
  const auto for_later_taps = [&](const auto& take) {
#pragma unroll
    for (int tap = 1; tap < kSmallWindow * kSmallWindow; ++tap) {
      const int y = top + tap / kSmallWindow, x = left + tap % kSmallWindow;
      const int pixel = std::min(y, bottom) * along.extent + std::min(x, right);
      take(from.load(pixel), pixel, y <= bottom && x <= right);
    }
  };
  const auto store = [&]<class To>(To* tensor, const auto& values) {
    SpotChannels<To, kLanes, kChannelsLast>(tensor, spots, spot, down.count * along.count)
        .store(spot.y * along.count + spot.x, values);
  };

  const int corner = top * along.extent + left;
  Values pooled = from.load(corner);
  if (!is_max) {
    for_later_taps([&](const Values& x, int /*pixel*/, bool is_new) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) pooled[i] = is_new ? pooled[i] + x[i] : pooled[i];
    });
    const float share = spots.share(spot.y, spot.x);
#pragma unroll
    for (float& sum : pooled.lanes) sum *= share;
  } else if (!index) {
    for_later_taps([&](const Values& x, int /*pixel*/, bool /*is_new*/) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) pooled[i] = larger_or_nan(pooled[i], x[i]);
    });
  } else {
    Pack<int32_t, kLanes> chosen = splat<kLanes>(corner);
    for_later_taps([&](const Values& x, int pixel, bool /*is_new*/) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        const bool wins = replaces_maximum(x[i], pooled[i]);
        chosen[i] = wins ? pixel : chosen[i];
        pooled[i] = wins ? x[i] : pooled[i];
      }
    });
    index.dtype == DType::i64 ? store(static_cast<int64_t*>(index.data), convert<int64_t>(chosen))
                              : store(static_cast<int32_t*>(index.data), chosen);
  }
  store(dst, pooled);
}

/// Cell c of an axis is the kStride pixels from the start of window c. Its pixel p is tap p + w *
/// kStride of window c - w, if the windows are that large.
template <class T, bool kChannelsLast, int kStride>
__global__ void __launch_bounds__(kThreads, 2)
    small_unpool_kernel(const __grid_constant__ Spots spots, const T* grad_dst, ConstArray index,
                        T* grad_src) {
  constexpr int kLanes = kChannelsLast ? 16 / sizeof(T) : 4;
  constexpr int kHolders = (kSmallWindow + kStride - 1) / kStride;
  using Values = Pack<float, kLanes>;
  if (thread_in_grid() >= spots.count) return;
  const SmallAxis& down = spots.down;
  const SmallAxis& along = spots.along;
  const Spot spot = spots.at<kLanes, kChannelsLast>(static_cast<uint32_t>(thread_in_grid()));
  const int top = spot.y * kStride - down.before, left = spot.x * kStride - along.before;
  const auto of_windows = [&]<class From>(const From* tensor) {
    return SpotChannels<const From, kLanes, kChannelsLast>(tensor, spots, spot,
                                                           down.count * along.count);
  };
  const auto grads = of_windows(grad_dst);

  Values sums[kStride][kStride] = {};
  // `visit(y, x)` loads a window, and returns the function that gives its term for a lane of a
  // pixel.
  const auto add_windows = [&](const auto& visit) {
#pragma unroll
    for (int holder = kHolders * kHolders - 1; holder >= 0; --holder) {
      const int up = holder / kHolders, back = holder % kHolders;
      const int y = std::max(std::min(spot.y - up, down.count - 1), 0);
      const int x = std::max(std::min(spot.x - back, along.count - 1), 0);
      const auto add_term = visit(y, x);
#pragma unroll
      for (int p = 0; p < kStride * kStride; ++p) {
        const int row = p / kStride, column = p % kStride;
        const int tap_y = row + up * kStride, tap_x = column + back * kStride;
        if (tap_y >= kSmallWindow || tap_x >= kSmallWindow) continue;
        const bool holds =
            y == spot.y - up && x == spot.x - back && tap_y < down.size && tap_x < along.size;
        add_term(sums[row][column], (top + row) * along.extent + left + column, holds);
      }
    }
  };
  const auto add_where_chosen = [&]<class Index>(const Index* indices) {
    const auto choices = of_windows(indices);
    add_windows([&](int y, int x) {
      return [grad = grads.load(y * along.count + x), chosen = choices.load(y * along.count + x)](
                 Values& sum, int pixel, bool holds) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i)
          sum[i] = holds && chosen[i] == pixel ? sum[i] + grad[i] : sum[i];
      };
    });
  };
  if (!index) {
    add_windows([&](int y, int x) {
      return [grad = grads.load(y * along.count + x), share = spots.share(y, x)](
                 Values& sum, int /*pixel*/, bool holds) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i) sum[i] = holds ? sum[i] + grad[i] * share : sum[i];
      };
    });
  } else if (index.dtype == DType::i64) {
    add_where_chosen(static_cast<const int64_t*>(index.data));
  } else {
    add_where_chosen(static_cast<const int32_t*>(index.data));
  }

  const SpotChannels<T, kLanes, kChannelsLast> to(grad_src, spots, spot,
                                                  down.extent * along.extent);
#pragma unroll
  for (int p = 0; p < kStride * kStride; ++p) {
    const int y = top + p / kStride, x = left + p % kStride;
    if (y >= 0 && y < down.extent && x >= 0 && x < along.extent)
      to.store(y * along.extent + x, sums[p / kStride][p % kStride]);
  }
}

/// Whether these kernels take a call whose tensors are at the given addresses, ORed together.
inline bool has_small_windows(const PoolingShape& shape, uintptr_t addresses) {
  const Windows& depth = shape.axes[0];
  const bool is_flat =
      depth.extent == 1 && depth.count == 1 && depth.size == 1 && depth.before == 0;
  if (shape.dtype == DType::f64 || !is_flat || !SmallAxis::takes(shape.axes[1]) ||
      !SmallAxis::takes(shape.axes[2])) {
    return false;
  }
  if (shape.channels_last && (addresses | shape.channels * size_of(shape.dtype)) % 16 != 0)
    return false;
  // An axis has at most two more windows or cells than pixels.
  const double pixels = double(shape.axes[1].extent + 2) * double(shape.axes[2].extent + 2);
  const double planes = double(shape.samples) * double(shape.channels);
  return pixels * double(shape.channels_last ? shape.channels : 8) <= INT32_MAX &&
         pixels * (planes / 4 + 1) <= INT32_MAX;
}

/// The stride of all the axes that have more than one pixel or window, if that is 1 or 2, or else
/// 0.
inline int common_small_stride(const PoolingShape& shape) {
  const Windows& down = shape.axes[1];
  const int64_t stride = shape.axes[2].stride;
  const bool agrees = down.stride == stride || down.count == 1;
  return agrees && stride <= 2 ? static_cast<int>(stride) : 0;
}

inline void pool_small_windows(const Call<Pooling>& call) {
  const PoolingShape& shape = call.problem;
  visit_float_computed_as<float>(shape.dtype, [&]<class T>(T) {
    const Spots spots(shape, shape.axes[1].count, shape.axes[2].count, 16 / sizeof(T));
    launch(gpu_of(call.device),
           shape.channels_last ? small_pool_kernel<T, true> : small_pool_kernel<T, false>,
           {ceil_div(spots.count, kThreads)}, spots, shape.is_max, call.in.src.as<T>(),
           call.out.dst.as<T>(), call.out.index);
  });
}

template <int kStride>
void unpool_small_windows(const Call<PoolingBackward>& call) {
  const PoolingShape& shape = call.problem;
  const auto cells = [](const Windows& axis) {
    return ceil_div(axis.before + axis.extent, kStride);
  };
  visit_float_computed_as<float>(shape.dtype, [&]<class T>(T) {
    const Spots spots(shape, cells(shape.axes[1]), cells(shape.axes[2]),
                      shape.channels_last ? 16 / sizeof(T) : 4);
    launch(gpu_of(call.device),
           shape.channels_last ? small_unpool_kernel<T, true, kStride>
                               : small_unpool_kernel<T, false, kStride>,
           {ceil_div(spots.count, kThreads)}, spots, call.in.grad_dst.as<T>(), call.in.index,
           call.out.grad_src.as<T>());
  });
}

}  // namespace tenon::detail::cuda
