#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "contract/exact_functions.h"

// Measures a function of f32 on runs of consecutive inputs, at well under a nanosecond for each.
//
// The exact function takes a hundred times as long, so it is evaluated at only six places in a run.
// Over so short a stretch it is almost always a cubic. The cubic through four of the places stands
// in for it, if it meets the other two within a thousandth of a ULP. Otherwise the run is halved,
// and a short one is evaluated throughout. So poles, corners and the ends of a domain are found,
// and need not be listed.

// The tests are compiled without optimisation, but a loop over 2^32 elements needs it.
#if defined(__x86_64__) && !defined(__clang__)
#define TENON_HOT_LOOP [[gnu::optimize("O3"), gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define TENON_HOT_LOOP
#endif

namespace tenon::test::accuracy {

TENON_HOT_LOOP inline void count_from(uint32_t first, uint32_t* bits, int count) {
  for (int i = 0; i < count; ++i) bits[i] = first + i;
}

/// Whether all have the bits of `special`, or are NaN if it is.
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

/// The largest error of got[i] from the cubic in i. Results under `floor` count in its ULP.
TENON_HOT_LOOP inline float ulps_from_cubic(const double* terms, double floor, const float* got,
                                            int count) {
  const double c0 = terms[0], c1 = terms[1], c2 = terms[2], c3 = terms[3];
  int32_t worst = 0;  // Positive floats are in the order of their bits, and NaN comes last.
  for (int i = 0; i < count; ++i) {
    const double want = ((c3 * i + c2) * i + c1) * i + c0;
    const double size = __builtin_fabs(want) < floor ? floor : __builtin_fabs(want);
    const uint64_t exponent = __builtin_bit_cast(uint64_t, size) >> 52;
    const auto per_ulp = __builtin_bit_cast(double, (2 * 1023 + 23 - exponent) << 52);
    const auto error = static_cast<float>((got[i] - want) * per_ulp);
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
  void measure(uint32_t first, std::span<const float> got) {
    if (got.size() <= kShortest) return measure_each(first, got);
    if (measure_at_once(first, got)) return;
    const size_t half = got.size() / 2;
    measure(first, got.first(half));
    measure(first + half, got.subspan(half));
  }

 private:
  static constexpr size_t kShortest = 16;
  /// As shares of a run. The cubic goes through the first four.
  static constexpr std::array<Exact, 6> kPlaces = {0, 0.25, 0.75, 1, 0.5, 0.1};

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

  /// Returns false if the exact function is neither a cubic here, nor one infinity, nor NaN.
  bool measure_at_once(uint32_t first, std::span<const float> got) {
    const auto count = static_cast<int>(got.size());
    const Exact start = std::bit_cast<float>(first), end = std::bit_cast<float>(first + count - 1);
    Exact ys[kPlaces.size()];
    float rounded[kPlaces.size()];
    Exact smallest = kEndless;
    for (size_t i = 0; i < kPlaces.size(); ++i) {
      ys[i] = f_.exact(start + (end - start) * kPlaces[i]);
      rounded[i] = static_cast<float>(ys[i]);
      smallest = std::min(smallest, std::abs(ys[i]));
    }
    if (!std::isfinite(rounded[0]))
      return are_all(rounded[0], rounded, kPlaces.size()) && are_all(rounded[0], got.data(), count);

    // The differences of the first four from the first give the terms in the share of the run.
    const Exact d1 = ys[1] - ys[0], d2 = ys[2] - ys[0], d3 = ys[3] - ys[0];
    const Exact c1 = 8 * d1 - 8 * d2 / 3 + d3, c3 = 16 * (2 * d1 - 2 * d2 + d3) / 3;
    const Exact c2 = d3 - c1 - c3;
    const Exact allowed = 0x1p-34 * std::max<Exact>(ys[0] * ys[3] > 0 ? smallest : 0, floor_);
    for (size_t i = 4; i < kPlaces.size(); ++i) {
      const Exact t = kPlaces[i];
      if (!(std::abs(((c3 * t + c2) * t + c1) * t + ys[0] - ys[i]) <= allowed)) return false;
    }
    const Exact n = count - 1;
    const double terms[] = {static_cast<double>(ys[0]), static_cast<double>(c1 / n),
                            static_cast<double>(c2 / (n * n)),
                            static_cast<double>(c3 / (n * n * n))};
    const float ulps = ulps_from_cubic(terms, floor_, got.data(), count);
    // What would fail the test is not left to the cubic.
    if (!(ulps <= f_.ulps)) return false;
    note(ulps, first);
    return true;
  }

  const Function& f_;
  double floor_;
  double ulps_ = 0;
  float worst_input_ = 0;
};

}  // namespace tenon::test::accuracy
