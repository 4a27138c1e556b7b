#pragma once

#include <algorithm>
#include <cmath>

#include "common/dispatch/arena.h"
#include "common/math/interpolation.h"
#include "common/math/numbers.h"
#include "tenon/ops/resize.h"

// The geometry of resizing. It is separable: the weight that joins two pixels is a product of one
// weight for each axis. So an axis is a banded matrix, in which each pixel of dst has a few
// neighbouring pixels of src, its taps. The gradient is the same computation with each matrix
// transposed, so it gathers too, and one kernel serves both directions.
//
// Places are computed in f64 as a product of integers and one division. A quotient that should be a
// whole number is then exactly that, on every backend.

namespace tenon::detail {

/// Positions first..end-1 on an axis.
struct AxisSpan {
  int64_t first, end;

  TENON_HOST_DEVICE int64_t size() const { return end - first; }
};

/// One axis, whose `from` pixels in src become `to` in dst. By default it is copied.
struct ResizedAxis {
  using Mode = Resize::Mode;

  int64_t from = 1, to = 1;
  double numerator = 1, denominator = 1;  ///< Of the step: the pixels of src for each one of dst.
  double shift = 0;                       ///< 0.5 where the edges of the images coincide, or 0.
  double stretch = 1;                     ///< How many times as wide as usual the filter is.
  Mode mode = Mode::nearest;
  bool antialias = false;
  bool is_quantized = false;  ///< Whether the weights are multiples of 2^-14, as for u8.

  TENON_HOST_DEVICE bool is_nearest() const { return mode <= Mode::nearest_exact; }
  TENON_HOST_DEVICE double step() const { return numerator / denominator; }

  /// How far a tap can be from the place of its pixel.
  TENON_HOST_DEVICE double radius() const {
    return is_nearest() ? 0.5 : (mode == Mode::linear ? 1 : 2) * stretch;
  }

  /// The one tap of pixel i in the nearest modes.
  TENON_HOST_DEVICE int64_t nearest(int64_t i) const {
    return std::min(static_cast<int64_t>(scaled(i)), from - 1);
  }

  /// The taps of pixel i. Neither end ever falls as i rises.
  TENON_HOST_DEVICE AxisSpan taps(int64_t i) const {
    if (!is_nearest()) return inside(around(scaled(i) - shift));
    const int64_t pixel = nearest(i);
    return {pixel, pixel + 1};
  }

  /// Calls `f(pixel, weight)` for each tap of pixel i, in order. A weight may be 0.
  template <class F>
  TENON_HOST_DEVICE void for_each_tap(int64_t i, const F& f) const {
    if (is_nearest()) return f(nearest(i), 1.0);
    const double place = scaled(i) - shift;
    const AxisSpan all = around(place);
    const AxisSpan span = inside(all);
    if (span.size() == 1) return f(span.first, 1.0);
    const double share = antialias ? 1 / sum_of_filter(span, place) : 1;
    double total = 0;
    for (int64_t pixel = span.first; pixel < span.end; ++pixel) {
      double weight = filter(pixel, place) * share;
      if (!antialias) {  // An edge stands for the pixels beyond it too.
        if (pixel == 0) weight += sum_of_filter({all.first, 0}, place);
        if (pixel == from - 1) weight += sum_of_filter({from, all.end}, place);
      }
      // Rounding the running total, and not each weight, keeps their sum at 1.
      f(pixel, is_quantized ? quantized(total + weight) - quantized(total) : weight);
      total += weight;
    }
  }

 private:
  TENON_HOST_DEVICE double scaled(int64_t i) const {
    return (static_cast<double>(i) + shift) * numerator / denominator;
  }

  TENON_HOST_DEVICE AxisSpan around(double place) const {
    return {static_cast<int64_t>(std::floor(place - radius())) + 1,
            static_cast<int64_t>(std::ceil(place + radius()))};
  }

  TENON_HOST_DEVICE AxisSpan inside(AxisSpan span) const {
    return {std::clamp<int64_t>(span.first, 0, from - 1), std::clamp<int64_t>(span.end, 1, from)};
  }

  TENON_HOST_DEVICE double filter(int64_t pixel, double place) const {
    double distance = static_cast<double>(pixel) - place;
    if (antialias) distance /= stretch;
    return mode == Mode::linear ? scalar::linear_filter(distance)
                                : scalar::cubic_filter(distance, antialias ? -0.5 : -0.75);
  }

  TENON_HOST_DEVICE double sum_of_filter(AxisSpan span, double place) const {
    double sum = 0;
    for (int64_t pixel = span.first; pixel < span.end; ++pixel) sum += filter(pixel, place);
    return sum;
  }

  /// Ties go up by a margin, so that the last bit of a weight cannot decide them.
  TENON_HOST_DEVICE static double quantized(double weight) {
    return std::floor(weight * 0x1p14 + (0.5 + 0x1p-24)) * 0x1p-14;
  }
};

/// The taps of some outputs on one axis. Output i has `counts[i]` of them, from input `firsts[i]`
/// on, and tap k has the weight `weights[k * pitch + i]`. Those past the count are not set.
template <class W>
struct ListedTaps {
  int32_t* firsts;
  int32_t* counts;
  W* weights;
  int64_t pitch;

  ListedTaps() = default;
  ListedTaps(int64_t outputs, int64_t taps, Arena& arena)
      : firsts(arena.take<int32_t>(outputs)),
        counts(arena.take<int32_t>(outputs)),
        weights(arena.take<W>(taps, outputs)),
        pitch(outputs) {}

  TENON_HOST_DEVICE W& weight(int64_t i, int64_t k) const { return weights[k * pitch + i]; }
};

/// An axis as a kernel sees it, from inputs to outputs. For a gradient it runs from dst to src.
struct AxisMap {
  ResizedAxis axis;
  bool is_transposed = false;

  TENON_HOST_DEVICE int64_t inputs() const { return is_transposed ? axis.to : axis.from; }
  TENON_HOST_DEVICE int64_t outputs() const { return is_transposed ? axis.from : axis.to; }

  /// At least the inputs that any run of this many outputs reads.
  int64_t most_inputs(int64_t run) const {
    const auto gaps = static_cast<double>(run - 1);
    const double width = 2 * axis.radius();
    if (is_transposed && axis.numerator == 0) return inputs();
    const double span = is_transposed ? (gaps + width) / axis.step() : gaps * axis.step() + width;
    return std::min(cast<int64_t>(span + 2), inputs());
  }
  int64_t most_taps() const { return most_inputs(1); }

  /// The fewest outputs that are worth a call of `tabulate`. Each call for a gradient works out
  /// whole rows of the matrix, of which it keeps only the columns that it was asked for.
  int64_t least_run() const { return is_transposed ? AxisMap{axis}.most_taps() : 1; }

  /// Writes the taps of some outputs to `table`, in which output `origin` comes first.
  template <class W>
  TENON_HOST_DEVICE void tabulate(AxisSpan run, const ListedTaps<W>& table,
                                  int64_t origin = 0) const {
    const auto append = [&](int64_t output, int64_t input, double weight) {
      const int64_t i = output - origin;
      if (table.counts[i] == 0) table.firsts[i] = static_cast<int32_t>(input);
      table.weight(i, table.counts[i]++) = static_cast<W>(weight);
    };
    for (int64_t i = run.first; i < run.end; ++i) table.counts[i - origin] = 0;
    if (!is_transposed) {
      for (int64_t i = run.first; i < run.end; ++i)
        axis.for_each_tap(i, [&](int64_t pixel, double weight) { append(i, pixel, weight); });
      return;
    }
    const int64_t first =
        count_while(axis.to, [&](int64_t i) { return axis.taps(i).end <= run.first; });
    bool is_past = false;
    for (int64_t i = first; i < axis.to && !is_past; ++i) {
      is_past = true;
      axis.for_each_tap(i, [&](int64_t pixel, double weight) {
        if (pixel >= run.end) return;
        if (pixel >= run.first) append(pixel, i, weight);
        is_past = false;
      });
    }
    // An output without taps starts where the one before it does, so that `firsts` never falls.
    auto start = static_cast<int32_t>(std::min(first, axis.to - 1));
    for (int64_t i = run.first - origin; i < run.end - origin; ++i)
      start = table.firsts[i] = table.counts[i] == 0 ? start : table.firsts[i];
  }
};

/// A resize or its gradient, on contiguous [planes, depth, height, width, channels]. A row-major
/// image has N * C planes of one channel, and a channels-last one has N planes of C. If it is
/// empty, it has no planes, and every other extent is 1.
struct Resampling {
  int64_t planes = 0, channels = 1;
  AxisMap depth, height, width;
  DType dtype = DType::f32;
  bool only_copies = false;  ///< Whether each output is one input.

  /// Sums for u8 are exact in f64: 8 bits, and 14 for each axis.
  DType sum_dtype() const { return dtype == DType::u8 ? DType::f64 : wide_dtype(dtype); }
  int64_t input_pixels() const { return depth.inputs() * height.inputs() * width.inputs(); }
  int64_t output_pixels() const { return depth.outputs() * height.outputs() * width.outputs(); }
};

/// A sum as a u8: rounded half up, and saturated.
TENON_HOST_DEVICE inline uint8_t rounded_byte(double sum) { return cast<uint8_t>(sum + 0.5); }

}  // namespace tenon::detail
