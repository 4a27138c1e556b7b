#pragma once

#include "x86/simd/runs.h"

// The linear maps of Winograd's method, along one axis. winograd.h explains how they are used.
//
// Correlating n + 2 inputs with three taps is the transpose of multiplying two polynomials, and a
// product of polynomials follows from its values at n + 2 points. So `spread` and `filter` evaluate
// a polynomial at the points, and `input` holds the coefficients of the polynomials that
// interpolate through them, each of which vanishes at all points but one. `filter` also divides by
// the value that is left at that one. `output` and `gather` are the transposes of `spread` and
// `filter`.
//
// The points are 0, infinity, and pairs +-p. A pair shares its work, since its two values are the
// sum and the difference of the even and the odd terms.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

template <size_t kCount>
using Values = std::array<Floats, kCount>;

/// The maps for tiles of kSide outputs.
template <int kSide>
struct Transforms;

template <>
struct Transforms<2> {
  HWY_INLINE static Values<4> input(const Values<4>& d) {
    return {d[0] - d[2], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  }
  HWY_INLINE static Values<4> filter(const Values<3>& g) {
    const Floats even = (g[0] + g[2]) * 0.5F;
    return {g[0], fma(g[1], 0.5F, even), fma(g[1], -0.5F, even), g[2]};
  }
  HWY_INLINE static Values<2> output(const Values<4>& m) {
    return {m[0] + (m[1] + m[2]), m[3] + (m[1] - m[2])};
  }
  HWY_INLINE static Values<4> spread(const Values<2>& y) {
    return {y[0], y[0] + y[1], y[0] - y[1], y[1]};
  }
  HWY_INLINE static Values<3> gather(const Values<4>& m) {
    const Floats even = (m[1] + m[2]) * 0.5F;
    return {m[0] + even, (m[1] - m[2]) * 0.5F, m[3] + even};
  }
};

/// The usual points 1 and 2 would give several times the error that these do.
template <>
struct Transforms<4> {
  static constexpr float kP = 0.625F, kQ = 1.5F, kP2 = kP * kP, kQ2 = kQ * kQ;
  // One over the value that is left at 0, at +-p, and at +-q.
  static constexpr float kAt0 = 1 / (kP2 * kQ2), kAtP = 0.5F / (kP2 * (kP2 - kQ2)),
                         kAtQ = 0.5F / (kQ2 * (kQ2 - kP2));

  HWY_INLINE static Values<6> input(const Values<6>& d) {
    const Floats even_p = fma(d[2], -kQ2, d[4]);
    const Floats odd_p = fma(d[1], -kQ2, d[3]);
    const Floats even_q = fma(d[2], -kP2, d[4]);
    const Floats odd_q = fma(d[1], -kP2, d[3]);
    return {fma(fma(d[0], -kQ2, d[2]), -kP2, even_p),
            fma(odd_p, kP, even_p),
            fma(odd_p, -kP, even_p),
            fma(odd_q, kQ, even_q),
            fma(odd_q, -kQ, even_q),
            fma(odd_p, -kP2, fma(d[3], -kQ2, d[5]))};
  }
  HWY_INLINE static Values<6> filter(const Values<3>& g) {
    const Floats even_p = fma(g[2], kP2, g[0]) * kAtP;
    const Floats even_q = fma(g[2], kQ2, g[0]) * kAtQ;
    return {g[0] * kAt0,
            fma(g[1], kP * kAtP, even_p),
            fma(g[1], -kP * kAtP, even_p),
            fma(g[1], kQ * kAtQ, even_q),
            fma(g[1], -kQ * kAtQ, even_q),
            g[2]};
  }
  HWY_INLINE static Values<4> output(const Values<6>& m) {
    const Floats even_p = m[1] + m[2];
    const Floats odd_p = m[1] - m[2];
    const Floats even_q = m[3] + m[4];
    const Floats odd_q = m[3] - m[4];
    return {m[0] + even_p + even_q, fma(odd_p, kP, odd_q * kQ), fma(even_p, kP2, even_q * kQ2),
            fma(odd_p, kP * kP2, fma(odd_q, kQ * kQ2, m[5]))};
  }
  HWY_INLINE static Values<6> spread(const Values<4>& y) {
    const Floats even_p = fma(y[2], kP2, y[0]);
    const Floats odd_p = fma(y[3], kP2, y[1]);
    const Floats even_q = fma(y[2], kQ2, y[0]);
    const Floats odd_q = fma(y[3], kQ2, y[1]);
    return {y[0],
            fma(odd_p, kP, even_p),
            fma(odd_p, -kP, even_p),
            fma(odd_q, kQ, even_q),
            fma(odd_q, -kQ, even_q),
            y[3]};
  }
  HWY_INLINE static Values<3> gather(const Values<6>& m) {
    const Floats even_p = (m[1] + m[2]) * kAtP;
    const Floats even_q = (m[3] + m[4]) * kAtQ;
    return {fma(m[0], kAt0, even_p + even_q),
            fma(m[1] - m[2], kP * kAtP, (m[3] - m[4]) * (kQ * kAtQ)),
            fma(even_p, kP2, fma(even_q, kQ2, m[5]))};
  }
};

/// Applies a map along both axes of a square. `read(row, column)` gives a vector of the square, and
/// `write(row, column, vector)` takes one of the result.
template <size_t kFrom, size_t kTo, class Read, class Write>
HWY_INLINE void transform_square(Values<kTo> (*map)(const Values<kFrom>&), const Read& read,
                                 const Write& write) {
  std::array<Values<kFrom>, kTo> rows;
#pragma GCC unroll 1
  for (size_t column = 0; column < kFrom; ++column) {
    Values<kFrom> given;
#pragma GCC unroll 6
    for (size_t row = 0; row < kFrom; ++row) given[row] = read(row, column);
    const Values<kTo> mapped = map(given);
#pragma GCC unroll 6
    for (size_t row = 0; row < kTo; ++row) rows[row][column] = mapped[row];
  }
#pragma GCC unroll 1
  for (size_t row = 0; row < kTo; ++row) {
    const Values<kTo> mapped = map(rows[row]);
#pragma GCC unroll 6
    for (size_t column = 0; column < kTo; ++column) write(row, column, mapped[column]);
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
