#pragma once

#include "common/math/interpolation.h"
#include "naive/numbers.h"
#include "tenon/ops/grid_sample.h"

// Reads an image between its pixels, for the reference.

namespace tenon::detail::naive {

/// One of the pixels along an axis from which a position is interpolated.
struct AxisTap {
  int64_t pixel;  ///< -1 in a padding of zeros.
  double weight;
  double slope;  ///< By the position.
};

/// The taps of a position in pixels, which is finite or NaN. `pad(pixel)` gives the pixel that
/// stands for a whole number, and that counts as zero unless it is in 0..extent-1.
template <class Pad>
Scratch<AxisTap> taps_at(GridSample::Mode mode, double position, int64_t extent, const Pad& pad) {
  if (std::isnan(position)) return {{-1, position, position}};
  Scratch<AxisTap> taps;
  const auto add = [&](double first, const auto& weights, const auto& slopes) {
    for (size_t i = 0; i < weights.size(); ++i) {
      const double pixel = pad(first + static_cast<double>(i));
      const bool is_inside = pixel >= 0 && pixel < static_cast<double>(extent);
      taps.push_back({is_inside ? static_cast<int64_t>(pixel) : -1, weights[i], slopes[i]});
    }
  };
  const double below = std::floor(position);
  const double t = position - below;
  if (mode == GridSample::Mode::nearest)
    add(std::nearbyint(position), std::array{1.0}, std::array{0.0});
  if (mode == GridSample::Mode::linear)
    add(below, scalar::linear_weights(t), scalar::linear_slopes<double>());
  if (mode == GridSample::Mode::cubic)
    add(below - 1, scalar::cubic_weights(t, -0.75), scalar::cubic_slopes(t, -0.75));
  return taps;
}

/// `x`, but finite unless it is NaN, and small enough for any arithmetic on coordinates.
inline double finite_coordinate(double x) { return std::clamp(x, -0x1p60, 0x1p60); }

/// A point in the planes of an [N, C, H, W] tensor.
struct PointInPlane {
  Scratch<AxisTap> x, y;

  struct Sample {
    double value = 0, by_x = 0, by_y = 0;
  };

  /// The value in one plane, and its slopes.
  Sample read(const ConstTensorND& image, int64_t n, int64_t c) const {
    Sample sum;
    for (const AxisTap& row : y) {
      for (const AxisTap& column : x) {
        const bool is_zero = row.pixel < 0 || column.pixel < 0;
        const double pixel = is_zero ? 0 : load_number(image, {n, c, row.pixel, column.pixel});
        sum.value += row.weight * column.weight * pixel;
        sum.by_x += row.weight * column.slope * pixel;
        sum.by_y += row.slope * column.weight * pixel;
      }
    }
    return sum;
  }

  /// Adds the gradient of that value to one plane.
  void spread(double grad, Totals<double>& image, int64_t n, int64_t c) const {
    for (const AxisTap& row : y) {
      for (const AxisTap& column : x) {
        if (row.pixel >= 0 && column.pixel >= 0)
          image.fold({n, c, row.pixel, column.pixel}, row.weight * column.weight * grad);
      }
    }
  }
};

/// Totals that start from zero, for a gradient that may not be wanted.
inline std::optional<Totals<double>> totals_of(const std::optional<TensorND>& tensor) {
  if (!tensor) return std::nullopt;
  fill_with_zeros(*tensor);
  return std::make_optional<Totals<double>>(*tensor, Reduction::add);
}

}  // namespace tenon::detail::naive
