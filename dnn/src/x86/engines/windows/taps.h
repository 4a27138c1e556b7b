#pragma once

#include <span>

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/plans/pooling_shape.h"
#include "x86/runtime/parallel.h"

// The geometry of the pooling engine: which pixels each output reads, and how the outputs are cut
// into tasks. The arithmetic is in ops/pooling/pooling.cpp.
//
// Both directions are treated as gathers. Forward, a pixel of dst reads the pixels of its window.
// Backward, a pixel of grad_src reads the pixels of grad_dst whose windows hold it. Each pixel that
// is read for an output is one of its taps. No two tasks write the same element, and every channel
// of a pixel has the same taps, so vectors run across channels and one loop serves any window,
// stride, padding or dilation.
//
// Windows are boxes, so the taps of a pixel are all the combinations of one tap from each axis.
// Only a short list for each coordinate of each axis is stored. Padding is left out of those lists,
// so the inner loops test no bounds.
//
// A task is a band: some consecutive coordinates of the outermost spatial axis that has more than
// one, with all of the axes inside it. In a 2-D image that is a few rows. Bands are sized so that
// what one reads and writes stays in the cache. A task has all the channels of a channels-last
// sample, or up to 32 planes, which are the contiguous images of single channels.

namespace tenon::detail::x86 {

/// One pixel that an output reads. `pixel` is its row-major number in the image, and `weight` is
/// what an average multiplies it by: one over the divisor of the window.
template <class W>
struct WeightedTap {
  int32_t pixel;
  W weight;
};

/// One band of some channels.
struct BandTask {
  /// Pixels first..end-1, in row-major order, of an image that has `of_image` pixels in all.
  struct Pixels {
    int64_t first, end, of_image;
  };

  /// Its first channel, counted through all samples.
  int64_t plane;
  /// How many channels it has.
  int64_t lanes;
  /// Whether the tensors hold each channel as a plane, and not channels-last.
  bool planar;
  /// The coordinates that it writes, on the axis that is cut into bands.
  int64_t begin, end;
  Pixels read, written;

  /// Where in its tensor the first of some pixels is, in the first channel, in elements.
  int64_t offset(const Pixels& pixels) const {
    return plane * pixels.of_image + pixels.first * (planar ? 1 : lanes);
  }
};

/// Holds the lists of taps of a pooling in either direction, and cuts it into bands.
template <class W>
class Banding {
 public:
  using Tap = WeightedTap<W>;
  using Task = BandTask;

  Banding(const PoolingShape& pooling, bool backward, Arena& arena);

  /// Lists the taps of each axis. Call it before all else.
  void prepare() const;
  Task task(int64_t i) const;

  /// Calls `f(pixel, its taps)` for each pixel that a task writes, in order. `taps` is scratch
  /// memory for `most_taps` elements.
  template <class F>
  [[gnu::always_inline]] void for_each_pixel(const Task& task, Tap* taps, const F& f) const {
    const auto first = [&](int axis) { return axis == banded_ ? task.begin : 0; };
    const auto end = [&](int axis) { return axis == banded_ ? task.end : axes_[axis].written; };
    int64_t pixel = task.written.first;
    for (int64_t d = first(0); d < end(0); ++d) {
      for (int64_t h = first(1); h < end(1); ++h) {
        // The taps of the two outer axes are the same for a whole row, so they are combined once,
        // and kept at the end of the scratch memory.
        Tap* const lines = taps + most_taps - axes_[0].most * axes_[1].most;
        const std::span<const Tap> of_line = multiply(axes_[0].of(d), axes_[1].of(h), lines);
        for (int64_t w = first(2); w < end(2); ++w)
          f(pixel++, multiply(of_line, axes_[2].of(w), taps));
      }
    }
  }

  bool is_backward, planar;
  /// The most channels in a task.
  int64_t lanes;
  /// The most pixels that a task reads and writes, and the size of `for_each_pixel`'s scratch
  /// memory.
  int64_t most_read, most_written, most_taps;
  /// How many tasks there are, and what one costs, as for `even_chunk`.
  int64_t tasks, cost;

 private:
  struct Axis {
    // The extents of the image that is read and of the one that is written.
    int64_t read, written;
    // The most taps that one written coordinate has.
    int64_t most;
    // `most` places for each written coordinate, of which `counts` are used. Here a tap's `pixel`
    // is its coordinate times the pixels inside this axis, so that those of the three axes add up.
    Tap* taps;
    int32_t* counts;

    std::span<const Tap> of(int64_t i) const {
      return {taps + i * most, static_cast<size_t>(counts[i])};
    }
  };

  /// Writes every combination of an outer tap and an inner one to `result`.
  [[gnu::always_inline]] static std::span<const Tap> multiply(std::span<const Tap> outer,
                                                              std::span<const Tap> inner,
                                                              Tap* result) {
    Tap* next = result;
    for (const Tap& a : outer) {
      for (const Tap& b : inner) *next++ = {a.pixel + b.pixel, a.weight * b.weight};
    }
    return {result, next};
  }

  /// The range of pixels that are read by coordinates begin..end-1 of the axis that is cut.
  Windows::Range reach(int64_t begin, int64_t end) const;

  const PoolingShape& pooling_;
  std::array<Axis, 3> axes_;
  int banded_ = 0;
  int64_t read_inside_ = 1, written_inside_ = 1;  // Pixels for each coordinate of the banded axis.
  // The coordinates in a band, and the bands in an image.
  int64_t band_, bands_;
};

}  // namespace tenon::detail::x86
