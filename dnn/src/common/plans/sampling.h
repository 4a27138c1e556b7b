#pragma once

#include <optional>

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/math/numbers.h"
#include "tenon/ops/grid_sample.h"

namespace tenon::detail {

/// How a coordinate along one axis finds its pixels. See `axis_taps` in sampling-inl.h.
template <class W>
struct AxisRule {
  GridSample::Padding padding;
  W last;                     ///< The last pixel.
  W lead, scale, shift;       ///< A coordinate c lies at the pixel (c + lead) * scale + shift.
  W low_mirror, high_mirror;  ///< Outside the image, pixel i reflects to a mirror minus i.
};

/// The taps of a convolution's windows, numbered by the window's row and column, and then by the
/// tap's row and column in it.
struct WindowOrigins {
  struct Axis {
    int64_t taps, start, stride, dilation;

    TENON_HOST_DEVICE int64_t pixel(int64_t window, int64_t tap) const {
      return start + window * stride + tap * dilation;
    }
  };

  Axis y, x;
  int64_t columns;  ///< Of windows.
};

/// A job for a backend's sampler engine: to interpolate images at points, or the gradients of that.
///
/// The channels of an image form equal groups, and each group has points of its own. The points of
/// one group of one image are a set.
struct Sampling {
  GridSample filter;
  /// With these, a point is y and then x, in pixels from its origin. Otherwise it is as in
  /// GridSample.
  std::optional<WindowOrigins> origins{};
  int64_t images = 0, groups = 1;
  int64_t channels = 0;  ///< In each group.
  int64_t height = 1, width = 1;
  int64_t points = 0;  ///< In each set.
  DType dtype = DType::f32;
  bool channels_last = false;

  /// These are dense, of `dtype`, and either all [images, all channels, pixels or points] or all
  /// channels-last. The outputs say what is to be done.
  ConstTensorND image{}, grad_values{};
  std::optional<TensorND> values{}, grad_image{};
  bool adds =
      false;  ///< Whether it adds to `grad_image`, which must then be channels-last and wide.

  /// These are contiguous, and of any float dtype. Coordinates are [sets, points, 2]. Factors are
  /// [sets, points], and multiply the values. With `nearest` their gradients are given as 0.
  ConstTensorND coordinates{};
  std::optional<ConstTensorND> factors{};
  std::optional<TensorND> grad_coordinates{}, grad_factors{};

  int64_t sets() const { return images * groups; }
  int64_t all_channels() const { return groups * channels; }
  int64_t pixels() const { return height * width; }
  /// How many pixels along each axis a point is interpolated from.
  int side() const { return 1 << static_cast<int>(filter.mode); }
  int taps() const { return side() * side(); }
  bool has_values() const { return images > 0 && channels > 0 && points > 0; }
  /// Whether a gradient for the points is wanted, and is not simply 0.
  bool differentiates_points() const {
    return (grad_coordinates || grad_factors) && side() > 1 && has_values();
  }

  template <class W>
  AxisRule<W> rule_for(int64_t extent) const {
    const auto last = static_cast<W>(extent - 1);
    if (origins) return {filter.padding, last, 0, 1, 0, -1, 2 * last + 1};
    if (filter.align_corners) return {filter.padding, last, 1, last / 2, 0, 0, 2 * last};
    return {filter.padding, last, 1, (last + 1) / 2, -0.5, -1, 2 * last + 1};
  }

  /// The engines count along an axis in f32, and number the pixels of an image in 32 bits.
  static const char* declines(const Sampling& job) {
    constexpr int64_t kLongest = 1 << 23;
    if (!job.has_values()) return nullptr;
    if (std::max(job.height, job.width) > kLongest)
      return "an axis of the image exceeds 2^23 pixels";
    return fits_32_bits(job.pixels()) ? nullptr : "an image has 2^31 pixels or more";
  }
};

/// Calls `f` with the `side` of a Sampling, as a constant.
template <class F>
void visit_side(int side, const F& f) {
  if (side == 1) return f(std::integral_constant<int, 1>{});
  side == 2 ? f(std::integral_constant<int, 2>{}) : f(std::integral_constant<int, 4>{});
}

/// A backend's sampler engine, for code that serves every backend.
struct SamplerEngine {
  void (*reserve)(const Sampling&, const Device&, Arena&);
  void (*run)(const Sampling&, const Device&, Arena&);

  /// `Sampler` is a scratch struct with `run`.
  template <class Sampler>
  static constexpr SamplerEngine of() {
    return {[](const Sampling& job, const Device& device, Arena& arena) {
              static_cast<void>(Sampler(job, device, arena));
            },
            [](const Sampling& job, const Device& device, Arena& arena) {
              Sampler(job, device, arena).run();
            }};
  }
};

}  // namespace tenon::detail
