#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "contract/exact_functions.h"

// Measures a function of f32 on runs of consecutive inputs, at well under a nanosecond for each.
//
// The exact function takes a hundred times as long, so it is evaluated at only six places in a run.
// Over so short a stretch it is almost always a cubic. The cubic through four of the places stands
// in for it, if it meets the other two within a thousandth of a ULP. Otherwise the run is halved,
// and a short one is evaluated throughout. So poles, corners and the ends of a domain are found,
// and need not be listed.
//
// Large inputs of sin, cos and tan lie too far apart for a cubic. But they are evenly spaced, so
// the sines and cosines of a run follow from a few exact ones by the addition formulas.

// The tests are compiled without optimisation, but a loop over 2^32 elements needs it.
#if defined(__x86_64__) && !defined(__clang__)
#define TENON_HOT_LOOP \
  [[gnu::optimize("O3", "no-trapping-math"), gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define TENON_HOT_LOOP
#endif

namespace tenon::test::accuracy {

TENON_HOT_LOOP inline void count_from(uint32_t first, uint32_t* bits, int count) {
  for (int i = 0; i < count; ++i) bits[i] = first + i;
}

/// Whether all equal `special`, or are NaN if it is.
TENON_HOT_LOOP inline bool are_all(float special, const float* got, int count) {
  int others = 0;
  const int is_nan = special != special;
  for (int i = 0; i < count; ++i)
    others |= (got[i] != special) & (1 - (is_nan & (got[i] != got[i])));
  return others == 0;
}

/// Whether each pair has the same bits, or is two NaNs.
TENON_HOT_LOOP inline bool are_alike(const float* a, const float* b, int count) {
  int others = 0;
  for (int i = 0; i < count; ++i) {
    const int differ = __builtin_bit_cast(int32_t, a[i]) != __builtin_bit_cast(int32_t, b[i]);
    others |= differ & ((a[i] == a[i]) | (b[i] == b[i]));
  }
  return others == 0;
}

TENON_HOT_LOOP inline void fill_with_cubic(const double* terms, double* want, int count) {
  const double c0 = terms[0], c1 = terms[1], c2 = terms[2], c3 = terms[3];
  for (int i = 0; i < count; ++i) want[i] = ((c3 * i + c2) * i + c1) * i + c0;
}

/// Appends `count` more points of the unit circle: the first `count`, turned by one angle.
TENON_HOT_LOOP inline void append_turned(double sine, double cosine, double* __restrict sines,
                                         double* __restrict cosines, int count) {
  for (int i = 0; i < count; ++i) {
    sines[count + i] = sines[i] * cosine + cosines[i] * sine;
    cosines[count + i] = cosines[i] * cosine - sines[i] * sine;
  }
}

/// Replaces each sine by the result of `mode`. Near an axis too few of the bits are right, and it
/// is replaced by NaN.
TENON_HOT_LOOP inline void take_from_circle(Mode mode, double* sines, const double* cosines,
                                            int count) {
  for (int i = 0; i < count; ++i) {
    const double s = sines[i], c = cosines[i];
    const double result = mode == Mode::sin ? s : mode == Mode::cos ? c : s / c;
    sines[i] = __builtin_fabs(s * c) < 0x1p-16 ? __builtin_nan("") : result;
  }
}

/// The largest error of got[i] from want[i]. Results under `floor` count in its ULP.
TENON_HOT_LOOP inline float most_ulps(const float* got, const double* want, double floor,
                                      int count) {
  int32_t worst = 0;  // Positive floats are in the order of their bits, and NaN comes last.
  for (int i = 0; i < count; ++i) {
    const double size = __builtin_fabs(want[i]) < floor ? floor : __builtin_fabs(want[i]);
    const uint64_t exponent = __builtin_bit_cast(uint64_t, size) >> 52;
    const auto per_ulp = __builtin_bit_cast(double, (2 * 1023 + 23 - exponent) << 52);
    const auto error = static_cast<float>((got[i] - want[i]) * per_ulp);
    const int32_t bits = __builtin_bit_cast(int32_t, error) & INT32_MAX;
    worst = bits > worst ? bits : worst;
  }
  return __builtin_bit_cast(float, worst);
}

class UlpMeter {
 public:
  explicit UlpMeter(const Function& f)
      : f_(f), floor_(std::max<double>(f.floor, std::numeric_limits<float>::min())) {}

  double ulps() const { return ulps_; }
  float worst_input() const { return worst_input_; }  ///< Or the start of its run.

  /// `got` has the results for inputs of one sign and exponent, whose bits count up from `first`.
  /// Their number is a power of two.
  void measure(uint32_t first, std::span<const float> got) {
    if (got.size() <= kShortest) return measure_each(first, got);
    if (measure_at_once(first, got)) return;
    const size_t half = got.size() / 2;
    measure(first, got.first(half));
    measure(first + half, got.subspan(half));
  }

 private:
  static constexpr size_t kShortest = 16;
  static constexpr int kPlaces = 6;
  /// How far along a run each place is. The cubic goes through the first four.
  static constexpr Exact kShares[kPlaces] = {0, 0.25, 0.75, 1, 0.5, 0.1};

  void note(double ulps, uint32_t input) {
    if (ulps <= ulps_) return;
    ulps_ = ulps;
    worst_input_ = std::bit_cast<float>(input);
  }

  void measure_each(uint32_t input, std::span<const float> got) {
    for (const float result : got) {
      const auto x = std::bit_cast<float>(input);
      // The specs have the infinities, whose results are limits.
      if (!std::isinf(x)) note(ulps_between(result, f_.exact(x), floor_), input);
      ++input;
    }
  }

  /// Returns false if the run must be halved.
  bool measure_at_once(uint32_t first, std::span<const float> got) {
    const auto count = static_cast<int>(got.size());
    const Exact start = std::bit_cast<float>(first);
    const Exact spacing = std::bit_cast<float>(first + 1) - start;
    want_.resize(std::max(want_.size(), got.size()));
    cosines_.resize(want_.size());

    const bool is_periodic = f_.mode == Mode::sin || f_.mode == Mode::cos || f_.mode == Mode::tan;
    if (is_periodic && std::abs(spacing) > 0x1p-20) {
      predict_by_turning(start, spacing, count);
    } else {
      Exact ys[kPlaces];
      float rounded[kPlaces];
      for (int i = 0; i < kPlaces; ++i) {
        ys[i] = f_.exact(start + spacing * (count - 1) * kShares[i]);
        rounded[i] = static_cast<float>(ys[i]);
      }
      if (!std::isfinite(rounded[0]))
        return are_all(rounded[0], rounded, kPlaces) && are_all(rounded[0], got.data(), count);
      if (!predict_by_cubic(ys, count)) return false;
    }
    const float ulps = most_ulps(got.data(), want_.data(), floor_, count);
    // What would fail the test is not left to a prediction.
    if (!(ulps <= f_.ulps)) return false;
    note(ulps, first);
    return true;
  }

  /// Returns false if the exact values at the places do not lie on one cubic.
  bool predict_by_cubic(const Exact (&ys)[kPlaces], int count) {
    // These are the terms in the share of the run.
    const Exact d1 = ys[1] - ys[0], d2 = ys[2] - ys[0], d3 = ys[3] - ys[0];
    const Exact c1 = 8 * d1 - 8 * d2 / 3 + d3, c3 = 16 * (2 * d1 - 2 * d2 + d3) / 3;
    const Exact c2 = d3 - c1 - c3;
    const Exact smallest = ys[0] * ys[3] > 0 ? std::min(std::abs(ys[0]), std::abs(ys[3])) : 0;
    const Exact allowed = 0x1p-34 * std::max<Exact>(smallest, floor_);
    for (int i = 4; i < kPlaces; ++i) {
      const Exact t = kShares[i];
      if (!(std::abs(((c3 * t + c2) * t + c1) * t + ys[0] - ys[i]) <= allowed)) return false;
    }
    const Exact n = count - 1;
    const double terms[] = {static_cast<double>(ys[0]), static_cast<double>(c1 / n),
                            static_cast<double>(c2 / (n * n)),
                            static_cast<double>(c3 / (n * n * n))};
    fill_with_cubic(terms, want_.data(), count);
    return true;
  }

  void predict_by_turning(double start, double spacing, int count) {
    want_[0] = std::sin(start);
    cosines_[0] = std::cos(start);
    for (int done = 1; done < count; done *= 2) {
      const double angle = done * spacing;
      append_turned(std::sin(angle), std::cos(angle), want_.data(), cosines_.data(), done);
    }
    take_from_circle(f_.mode, want_.data(), cosines_.data(), count);
  }

  const Function& f_;
  double floor_;
  std::vector<double> want_, cosines_;
  double ulps_ = 0;
  float worst_input_ = 0;
};

}  // namespace tenon::test::accuracy
