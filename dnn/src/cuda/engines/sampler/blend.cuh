#pragma once

#include "cuda/device/addresses.cuh"
#include "cuda/device/vectors.cuh"

// The core of the sampler engine, which reads images at points between their pixels. The value at a
// point is a blend: a weighted sum of a few pixels, its taps. A thread works out a point's taps in
// registers, and uses them for as many channels as it can.
//
// Where the channels of a pixel lie side by side, a thread takes 16 bytes of them at a time, and
// its neighbours take the next ones. In planes a thread takes one channel at a time, and its
// neighbours take the next points, whose taps are usually close by. spreader.h has the converse.

namespace tenon::detail::cuda {

/// The pixel of a tap that lies in a padding of zeros.
inline constexpr int32_t kNoPixel = -1;

template <class W>
struct PixelTap {
  int32_t pixel;
  W weight;
};

/// As a Format, for kWidth neighbouring channels: one, or 16 bytes that are known to be aligned.
/// T is Half, float or double.
template <class T, int kWidth>
struct ChannelFormat {
  static constexpr int kLanes = kWidth;
  using Element = T;
  using W = typename Format<T>::W;
  using Values = Pack<W, kLanes>;
  using Raw = Pack<T, kLanes>;

  __device__ static Values unpack(const Raw& raw, DType dtype) {
    if constexpr (!std::is_same_v<T, Half>) {
      return raw;
    } else if constexpr (kLanes == 1) {
      return {dtype == DType::bf16 ? widen(same_bits<bfloat16>(raw))
                                   : widen(same_bits<float16>(raw))};
    } else {
      return Format<T>::unpack(same_bits<typename Format<T>::Raw>(raw), dtype);
    }
  }

  __device__ static Values load(const T* src, DType dtype) {
    return unpack(load_pack<kLanes>(src), dtype);
  }

  __device__ static void store(T* dst, DType dtype, const Values& values) {
    if constexpr (kLanes > 1) {
      Format<T>::store_whole({dst, dtype}, 0, values);
    } else if constexpr (std::is_same_v<T, Half>) {
      dst->bits =
          dtype == DType::bf16 ? narrow<bfloat16>(values[0]).bits : narrow<float16>(values[0]).bits;
    } else {
      *dst = values[0];
    }
  }
};

/// Calls `f(ChannelFormat{})` for a float dtype. `in_vectors` says whether every access can be 16
/// aligned bytes of channels.
template <class F>
void visit_channel_format(DType dtype, bool in_vectors, const F& f) {
  visit_stored(dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>) {
      if (in_vectors) return f(ChannelFormat<T, 16 / sizeof(T)>{});
    }
    f(ChannelFormat<T, 1>{});
  });
}

/// Some channels of one image, in the ChannelFormat F. Those of pixel p start at p * pitch.
template <class F>
struct TappedImage {
  using W = typename F::W;
  using Values = typename F::Values;

  const typename F::Element* data;
  int32_t pitch;
  DType dtype;

  /// Adds a few taps to `sums`, with all their loads in flight together. A point may call it any
  /// number of times.
  template <int kTaps>
  __device__ void blend(const PixelTap<W> (&taps)[kTaps], Values& sums) const {
    read(taps, [&](int k, const Values& pixel) {
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) sums[i] += taps[k].weight * pixel[i];
    });
  }

  /// The gradient for the weights: adds to each of `dots` the product of `values` with its tap.
  template <int kTaps>
  __device__ void dot(const PixelTap<W> (&taps)[kTaps], const Values& values, W* dots) const {
    read(taps, [&](int k, const Values& pixel) {
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) dots[k] += values[i] * pixel[i];
    });
  }

 private:
  template <int kTaps, class Use>
  __device__ void read(const PixelTap<W> (&taps)[kTaps], const Use& use) const {
    typename F::Raw raw[kTaps] = {};
    const auto* const first = opaque(data);
#pragma unroll
    for (int k = 0; k < kTaps; ++k) {
      if (taps[k].pixel >= 0) raw[k] = load_pack<F::kLanes>(first + int64_t{taps[k].pixel} * pitch);
    }
#pragma unroll
    for (int k = 0; k < kTaps; ++k) use(k, F::unpack(raw[k], dtype));
  }
};

}  // namespace tenon::detail::cuda
