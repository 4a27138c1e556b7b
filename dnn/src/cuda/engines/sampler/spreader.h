#pragma once

#include "cuda/engines/ranking/radix_sort.h"
#include "cuda/engines/segments/partials.h"

// The converse of blending (see blend.cuh), for gradients: each pixel gets the sum of the values of
// the points that tap it, times their weights. It has the same bits on every run, since it uses no
// atomics. The taps are sorted by their pixel, which makes those of a pixel one segment, and the
// segments engine folds each. So it stays parallel even if every point taps the same pixel.
//
// The host must know how many taps there are. Where that depends on the data, a kernel in which
// each pixel looks for its points is the better way.

namespace tenon::detail::cuda {

/// Where the caller's own kernel lists the taps. Points and pixels are counted through the batch.
struct TapList {
  KeyPairs pairs;
  void* weights;
  int64_t points, pixels;

  /// Sets tap k of a point. W is the type in which the values are computed. A negative pixel is
  /// left out of the sums.
  template <class W>
  TENON_HOST_DEVICE void set(int64_t point, int k, int64_t pixel, W weight) const {
    pairs.start(k * points + point, pixel < 0 ? pixels : pixel);
    static_cast<W*>(weights)[k * points + point] = weight;
  }
};

class Spreader {
 public:
  struct Sizes {
    int64_t points, taps;  ///< The taps of each point. RadixSort must take the product.
    int64_t pixels, channels;
    DType dtype;  ///< Of the values.
  };

  Spreader(const Sizes& sizes, const CudaDevice& gpu, Arena& arena);

  /// Every tap must be set before `run`.
  TapList list() const { return {sort_.pairs(), weights_, sizes_.points, sizes_.pixels}; }

  /// `values` is [points, channels] and `sums` is [pixels, channels], both contiguous and of one
  /// dtype. It writes all of `sums`, or with `adds` adds to them.
  void run(const void* values, void* sums, bool adds = false);

  /// The places in the sorted order that one pixel has.
  struct alignas(8) Places {
    int32_t begin, end;
  };

 private:
  int64_t count() const { return sizes_.points * sizes_.taps; }

  Sizes sizes_;
  const CudaDevice& gpu_;
  RadixSort sort_;
  void* weights_;
  void* sorted_weights_;
  Places* places_;
  Partials partials_;
  Failures* failures_;  // There are none, but the segments engine asks.
};

}  // namespace tenon::detail::cuda
