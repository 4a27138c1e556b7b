#pragma once

#include "common/plans/resampling.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/sampler/blend.cuh"

// What the separable samplers share. Their images are contiguous [planes, pixels, channels]. A
// thread makes one pixel: either 16 bytes of its channels, or one channel in each of several
// planes. Either way it has several sums, which share the work of finding the taps.

namespace tenon::detail::cuda {

/// Splits a position into kCount coordinates, the fastest first, and what is left over. It divides
/// in 32 bits if all positions fit.
template <int kCount>
class Unraveller {
 public:
  Unraveller(const std::array<int64_t, kCount>& extents, int64_t positions)
      : is_narrow_(fits_32_bits(positions)) {
    for (int i = 0; i < kCount; ++i) {
      if (is_narrow_) narrow_[i] = Divider<uint32_t>(extents[i]);
      wide_[i] = Divider<uint64_t>(extents[i]);
    }
  }

  __device__ std::array<int64_t, kCount + 1> operator()(int64_t position) const {
    return is_narrow_ ? split(narrow_, position) : split(wide_, position);
  }

 private:
  template <class U>
  __device__ static std::array<int64_t, kCount + 1> split(const Divider<U> (&dividers)[kCount],
                                                          int64_t position) {
    auto rest = static_cast<U>(position);
    std::array<int64_t, kCount + 1> coordinates;
#pragma unroll
    for (int i = 0; i < kCount; ++i) coordinates[i] = static_cast<int64_t>(dividers[i].split(rest));
    coordinates[kCount] = static_cast<int64_t>(rest);
    return coordinates;
  }

  Divider<uint32_t> narrow_[kCount];
  Divider<uint64_t> wide_[kCount];
  bool is_narrow_;
};

/// The planes that a thread takes, for the ChannelFormat F.
template <class F>
inline constexpr int kPlanesOfThread = F::kLanes > 1                ? 1
                                       : sizeof(typename F::W) == 4 ? 8
                                                                    : 4;

/// A thread's sums. `left` is how many planes there are from its first one on.
template <class F>
class PlaneSums {
 public:
  using T = typename F::Element;
  using W = typename F::W;

  __device__ explicit PlaneSums(int64_t left)
      : planes_(static_cast<int>(std::min<int64_t>(left, +kPlanes))) {}

  /// Adds the same taps of each plane. `image` is the first, and the others follow `apart`.
  template <int kTaps>
  __device__ void add(TappedImage<F> image, int64_t apart, const PixelTap<W> (&taps)[kTaps]) {
#pragma unroll
    for (int p = 0; p < kPlanes; ++p) {
      // A plane that does not exist reads the one before it, which takes no branch.
      if (p > 0 && p < planes_) image.data += apart;
      image.blend(taps, sums_[p]);
    }
  }

  __device__ void store(T* dst, int64_t apart, DType dtype) const {
#pragma unroll
    for (int p = 0; p < kPlanes; ++p) {
      if (p < planes_) F::store(dst + p * apart, dtype, sums_[p]);
    }
  }

 private:
  static constexpr int kPlanes = kPlanesOfThread<F>;

  typename F::Values sums_[kPlanes] = {};
  int planes_;
};

/// Whether all pixels of two images start at multiples of 16 bytes.
inline bool has_vector_pixels(const void* a, const void* b, int64_t channels, DType dtype) {
  return widest_unit(address_of(a) | address_of(b) | channels * size_of(dtype)) == 16;
}

}  // namespace tenon::detail::cuda
