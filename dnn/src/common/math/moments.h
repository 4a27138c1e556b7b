#pragma once

#include <cmath>

#include "common/math/arithmetic.h"

namespace tenon::detail {

/// The size, mean and spread of some elements.
///
/// The squares of large elements overflow long before their standard deviation does. So the
/// elements may have been multiplied by `shrink`, a power of two, before they were squared.
struct Moments {
  /// With this shrink, no sum of squares of a W overflows, and none that would have is lost.
  template <class W>
  static constexpr W kShrink = sizeof(W) == 4 ? 0x1p-84 : 0x1p-560;

  double count = 0, mean = 0;
  double squares = 0;  ///< The sum of ((x - mean) shrink)^2.
  double shrink = 1;

  /// From the sums of d and (d shrink)^2, with d = x - shift. They cancel little if `shift` is near
  /// the mean.
  TENON_HOST_DEVICE static Moments of_shifted(double count, double shift, double sum,
                                              double squares, double shrink = 1) {
    if (count == 0) return {};
    const double gap = sum / count;
    const double spread = squares - (sum * shrink) * (gap * shrink);
    return {count, shift + gap, spread < 0 ? 0 : spread, shrink};
  }

  /// The slow and sure way. `for_each(f)` calls `f(x)` for each element. Unless `centered`, the
  /// mean is taken to be 0.
  template <class ForEach>
  static Moments of_elements(double count, bool centered, const ForEach& for_each) {
    double rough = 0;
    if (centered) for_each([&](double x) { rough += x / count; });
    const auto with = [&](double factor) {
      double sum = 0;
      double sum_of_squares = 0;
      for_each([&](double x) {
        sum += centered ? x - rough : 0;
        sum_of_squares += ((x - rough) * factor) * ((x - rough) * factor);
      });
      return of_shifted(count, rough, sum, sum_of_squares, factor);
    };
    const Moments plain = with(1);
    return std::isfinite(plain.squares) ? plain : with(kShrink<double>);
  }

  /// 1 / sqrt(variance + eps).
  TENON_HOST_DEVICE double rstd(double eps) const {
    return shrink / std::sqrt((count > 0 ? squares / count : 0) + eps * shrink * shrink);
  }

  TENON_HOST_DEVICE double unbiased_variance() const {
    return count > 1 ? squares / (count - 1) / shrink / shrink : 0;
  }
};

}  // namespace tenon::detail
