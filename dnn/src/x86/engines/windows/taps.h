#pragma once

#include <span>

#include "common/plans/pooling_shape.h"
#include "x86/runtime/parallel.h"

namespace tenon::detail::x86 {

/// A pixel that is read to give one that is written, and its share in an average.
struct Tap {
  int32_t pixel;
  float weight;
};

/// The geometry of a pooling in either direction, cut into bands of its outermost spatial axis.
///
/// Forward, a pixel of dst reads its window. Backward, a pixel of grad_src reads the windows that
/// hold it. Either way, its taps are the product of a list for each axis.
class Banding {
 public:
  Banding(const PoolingShape& pooling, bool backward, Arena& arena);

  struct Task;

  /// Pixels first..end-1 of an image that has `of_image`.
  struct Pixels {
    int64_t first, end, of_image;

    /// Of the first, in the tensor.
    int64_t offset(const Task& task) const;
  };

  struct Task {
    int64_t plane;  ///< The first channel, counted through all samples.
    int64_t lanes;
    bool planar;
    int64_t begin, end;  ///< On the banded axis.
    Pixels read, written;
  };

  /// Lists the taps of each axis. Call it before all else.
  void prepare() const;
  Task task(int64_t i) const;

  /// Calls `f(pixel, taps)` for each that a task writes, in order. `taps` has room for most_taps.
  template <class F>
  [[gnu::always_inline]] void for_each_pixel(const Task& task, Tap* taps, const F& f) const {
    const auto first = [&](int axis) { return axis == banded_ ? task.begin : 0; };
    const auto end = [&](int axis) { return axis == banded_ ? task.end : axes_[axis].written; };
    int64_t pixel = task.written.first;
    for (int64_t d = first(0); d < end(0); ++d) {
      for (int64_t h = first(1); h < end(1); ++h) {
        // The lines of the image that this one reads, kept behind the taps.
        Tap* const lines = taps + most_taps - axes_[0].most * axes_[1].most;
        const std::span<const Tap> of_line = multiply(axes_[0].of(d), axes_[1].of(h), lines);
        for (int64_t w = first(2); w < end(2); ++w)
          f(pixel++, multiply(of_line, axes_[2].of(w), taps));
      }
    }
  }

  bool is_backward, planar;
  int64_t lanes;                               ///< The most channels in a task.
  int64_t most_read, most_written, most_taps;  ///< Pixels in a task, and room for those of one.
  int64_t tasks, chunk;

 private:
  struct Axis {
    int64_t read, written;  // Extents.
    int64_t most;           // Taps of one coordinate.
    Tap* taps;  // `most` for each written coordinate. Their pixels are scaled by stride.
    int32_t* counts;

    std::span<const Tap> of(int64_t i) const {
      return {taps + i * most, static_cast<size_t>(counts[i])};
    }
  };

  [[gnu::always_inline]] static std::span<const Tap> multiply(std::span<const Tap> outer,
                                                              std::span<const Tap> inner,
                                                              Tap* result) {
    Tap* next = result;
    for (const Tap& a : outer) {
      for (const Tap& b : inner) *next++ = {a.pixel + b.pixel, a.weight * b.weight};
    }
    return {result, next};
  }

  /// The coordinates that begin..end-1 on the banded axis read.
  Windows::Range reach(int64_t begin, int64_t end) const;

  const PoolingShape& pooling_;
  std::array<Axis, 3> axes_;
  int banded_ = 0;
  int64_t read_inside_ = 1, written_inside_ = 1;  // Pixels for each coordinate of the banded axis.
  int64_t band_, bands_;
};

inline int64_t Banding::Pixels::offset(const Task& task) const {
  return task.plane * of_image + first * (task.planar ? 1 : task.lanes);
}

}  // namespace tenon::detail::x86
