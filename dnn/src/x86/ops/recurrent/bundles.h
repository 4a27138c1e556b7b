#pragma once

#include "x86/simd/math.h"
#include "x86/simd/runs.h"

// The type in which the cells compute. A bundle is a few vectors that act as one number.
//
// A cell is a long chain of activations, each of which waits for the one before, and the processor
// does not look far enough ahead to overlap two cells. With a bundle, each link of the chain is
// several independent vectors, whose latencies do overlap. The activations are most of the time of
// a small layer, so in f32 they also have forms with half the instructions of those in simd/math.h.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

template <class W, size_t kCount>
struct Bundle {
  std::array<Lanes<W>, kCount> parts;

  Bundle() = default;
  HWY_INLINE explicit Bundle(W number) { parts.fill(number); }

  /// Part i is `f(i)`.
  template <class F>
  HWY_INLINE static Bundle of(const F& f) {
    Bundle bundle;
#pragma GCC unroll 4
    for (size_t i = 0; i < kCount; ++i) bundle.parts[i] = f(i);
    return bundle;
  }

  template <class At>
  HWY_INLINE static Bundle from(const W* src, std::array<At, kCount> at) {
    return of([&](size_t i) { return load(src, at[i]); });
  }

  /// Prefetches what lies some bytes past those places.
  template <class At>
  HWY_INLINE static void fetch(const W* src, std::array<At, kCount> at, int64_t bytes_ahead) {
    for (size_t byte = 0; byte < sizeof(Bundle); byte += kLine)
      prefetch_to_second_level(src + at[0].i, bytes_ahead + static_cast<int64_t>(byte));
  }

  template <class At>
  HWY_INLINE void put(W* dst, std::array<At, kCount> at) const {
#pragma GCC unroll 4
    for (size_t i = 0; i < kCount; ++i) store(dst, at[i], parts[i]);
  }

  HWY_INLINE Bundle operator+(const Bundle& other) const {
    return of([&](size_t i) { return parts[i] + other.parts[i]; });
  }
  HWY_INLINE Bundle operator-(const Bundle& other) const {
    return of([&](size_t i) { return parts[i] - other.parts[i]; });
  }
  HWY_INLINE Bundle operator*(const Bundle& other) const {
    return of([&](size_t i) { return parts[i] * other.parts[i]; });
  }
};

/// Covers 0..count-1 with calls of `body(a Bundle of the right size, its places)`.
template <class W, class Body>
HWY_INLINE void for_bundles(int64_t count, const Body& body) {
  constexpr size_t kMost = std::is_same_v<W, float> ? 2 : 1;
  for_lane_groups<W, kMost>(count, [&]<class At, size_t kCount>(std::array<At, kCount> at) {
    body(Bundle<W, kCount>{}, at);
  });
}

/// The sigmoid, except that it gives 0 below 4e-39, where exp(-x) overflows.
HWY_INLINE Floats quick_sigmoid(Floats x) {
  const SplitExponential<> e(at_most(at_least(negate(x), Floats(-88)), Floats(89)));
  return Floats(1) / fma(e.fraction, SplitExponential<>::power_of_two(e.biased), 1);
}

/// tanh(x) = m / (m + 2), where m = exp(2 x) - 1. With 2 x = r + n ln 2, m is 2^n (exp(r) - 1) +
/// (2^n - 1), which does not cancel near 0. The polynomial is that of SplitExponential.
HWY_INLINE Floats quick_tanh(Floats x) {
  constexpr float kRounder = 0x1.8p23F + 127;
  const Floats twice = at_most(at_least(x + x, Floats(-20)), Floats(20));
  const Floats rounded = fma(twice, std::numbers::log2e_v<float>, kRounder);
  const Floats r = fma(rounded - kRounder, -std::numbers::ln2_v<float>, twice);
  const Floats series =
      polynomial(r, 0.49999994F, 0.166665211F, 0.041668389F, 0.0083687352F, 0.00138145592F);
  const Floats power = SplitExponential<>::power_of_two(rounded.as<int32_t>());
  const Floats m = fma(fma(r * r, series, r), power, power - 1);
  return m / (m + 2);
}

HWY_INLINE Doubles quick_sigmoid(Doubles x) { return sigmoid(x); }
HWY_INLINE Doubles quick_tanh(Doubles x) { return tanh(x); }

template <class W, size_t kCount>
HWY_INLINE Bundle<W, kCount> sigmoid(const Bundle<W, kCount>& x) {
  return Bundle<W, kCount>::of([&](size_t i) { return quick_sigmoid(x.parts[i]); });
}

template <class W, size_t kCount>
HWY_INLINE Bundle<W, kCount> tanh(const Bundle<W, kCount>& x) {
  return Bundle<W, kCount>::of([&](size_t i) { return quick_tanh(x.parts[i]); });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
