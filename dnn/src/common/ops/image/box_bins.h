#pragma once

#include <algorithm>
#include <cmath>

#include "common/ops/image/boxes.h"
#include "common/plans/resampling.h"

// Where RoiAlign samples a box. The samples of a bin form a grid, and bilinear weights are
// products, so a box is separable as a resize is. On each axis a bin has a few taps, in which the
// weights of all its samples are merged. The samples outside the image are skipped by a search, so
// a huge box takes no longer than one that just covers the image.
//
// Places are computed in f64 for every dtype, with explicit fused operations, so that all backends
// agree on which samples count.

namespace tenon::detail {

/// One axis of a box, cut into bins. Pixel i has its centre at i. By default it has no samples.
class BinnedAxis {
 public:
  BinnedAxis() = default;
  /// `length` is that of one bin, and may be negative.
  TENON_HOST_DEVICE BinnedAxis(double start, double length, int64_t bins, int64_t samples,
                               int64_t extent)
      : start_(start),
        length_(length),
        spacing_(std::abs(length) / static_cast<double>(samples)),
        share_(1 / static_cast<double>(samples)),
        bins_per_pixel_(std::abs(length) < kSlack ? 0 : 1 / length),
        bins_(static_cast<int32_t>(bins)),
        samples_(static_cast<int32_t>(samples)),
        extent_(static_cast<int32_t>(extent)) {}

  TENON_HOST_DEVICE bool has_samples() const { return samples_ > 0; }

  /// A span that holds the taps of all bins.
  TENON_HOST_DEVICE AxisSpan reach() const {
    if (!has_samples()) return {0, 0};
    const double end = start_ + length_ * bins_;
    return {static_cast<int64_t>(clamped(std::min(start_, end) - kSlack)),
            std::min<int64_t>(static_cast<int64_t>(clamped(std::max(start_, end) + kSlack)) + 2,
                              extent_)};
  }

  /// Calls `f(pixel, weight)` for each tap of a bin, from the lowest pixel up. No weight is 0.
  template <class F>
  TENON_HOST_DEVICE void for_each_tap(int32_t bin, const F& f) const {
    const double origin = origin_of(bin);
    int32_t k = samples_below(origin, -1 - kSlack);
    const int32_t end = samples_below(origin, extent_ + kSlack);
    double pixel = 0;
    double carried = 0;  // What the samples before this pixel give it.
    while (k < end || carried != 0) {
      pixel = carried != 0 ? pixel + 1 : std::floor(clamped(sample(origin, k)));
      double weight = carried;
      for (carried = 0; k < end; ++k) {
        const double beyond = clamped(sample(origin, k)) - pixel;
        if (beyond >= 1) break;
        weight += 1 - beyond;
        carried += beyond;
      }
      f(static_cast<int32_t>(pixel), weight * share_);
    }
  }

  /// The converse, for a gradient that gathers: a span that holds the bins that tap some pixels.
  TENON_HOST_DEVICE AxisSpan bins_near(AxisSpan pixels) const {
    if (bins_per_pixel_ == 0) return {0, bins_};
    const double a = (static_cast<double>(pixels.first - 1) - kSlack - start_) * bins_per_pixel_;
    const double b = (static_cast<double>(pixels.end) + kSlack - start_) * bins_per_pixel_;
    return {static_cast<int64_t>(std::clamp<double>(std::min(a, b), 0, bins_)),
            static_cast<int64_t>(std::clamp<double>(std::max(a, b) + 1, 0, bins_))};
  }

  /// The weight of a pixel in a bin, which is 0 unless it is a tap.
  TENON_HOST_DEVICE double weight(int32_t bin, int32_t pixel) const {
    const double origin = origin_of(bin);
    double sum = 0;
    for (int32_t k = samples_below(origin, pixel - 1 - kSlack); k < samples_; ++k) {
      const double place = sample(origin, k);
      if (place >= pixel + 1 + kSlack) break;
      sum += scalar::linear_filter(clamped(place) - pixel);
    }
    return sum * share_;
  }

 private:
  /// A sample exactly one pixel outside the image counts, even if its place has been rounded.
  static constexpr double kSlack = 0x1p-30;

  TENON_HOST_DEVICE double origin_of(int32_t bin) const {
    return std::fma(length_, static_cast<double>(length_ < 0 ? bin + 1 : bin), start_);
  }
  TENON_HOST_DEVICE double sample(double origin, int32_t k) const {
    return std::fma(k + 0.5, spacing_, origin);
  }
  TENON_HOST_DEVICE double clamped(double place) const {
    return std::clamp<double>(place, 0, extent_ - 1);
  }

  TENON_HOST_DEVICE int32_t samples_below(double origin, double bound) const {
    if (sample(origin, 0) >= bound) return 0;
    if (sample(origin, samples_ - 1) < bound) return samples_;
    return static_cast<int32_t>(count_while(
        samples_, [&](int64_t k) { return sample(origin, static_cast<int32_t>(k)) < bound; }));
  }

  double start_ = 0, length_ = 0, spacing_ = 0, share_ = 0, bins_per_pixel_ = 0;
  int32_t bins_ = 0, samples_ = 0, extent_ = 0;
};

/// A box. One that gives zeros, for whatever reason, has no samples and belongs to no image.
struct BoxBins {
  BinnedAxis down, across;
  int64_t sample = -1;  ///< Its image's position in the batch.
};

/// A RoiAlign or its gradient.
struct BoxAlignment : BoxPooling {
  double spatial_scale;
  int64_t sampling_ratio;
  bool aligned;

  TENON_HOST_DEVICE BoxBins bins_of(BoxArray array, int64_t box) const {
    const int64_t sample = array.sample(box);
    if (!is_inside(sample, samples) || pixels() == 0) return {};
    const Corners<double> corners = array.corners<double>(box);
    const BoxBins bins{.down = cut(corners.y1, corners.y2, bins_down, height),
                       .across = cut(corners.x1, corners.x2, bins_across, width),
                       .sample = sample};
    return bins.down.has_samples() && bins.across.has_samples() ? bins : BoxBins();
  }

 private:
  TENON_HOST_DEVICE BinnedAxis cut(double low, double high, int64_t count, int64_t extent) const {
    const double start = std::fma(low, spatial_scale, aligned ? -0.5 : 0.0);
    const double end = std::fma(high, spatial_scale, aligned ? -0.5 : 0.0);
    if (!(std::abs(start) <= 0x1p30 && std::abs(end) <= 0x1p30)) return {};
    const double length =
        (aligned ? end - start : std::max(end - start, 1.0)) / static_cast<double>(count);
    const int64_t each = sampling_ratio > 0 ? sampling_ratio : cast<int32_t>(std::ceil(length));
    return each > 0 ? BinnedAxis(start, length, count, each, extent) : BinnedAxis();
  }
};

}  // namespace tenon::detail
