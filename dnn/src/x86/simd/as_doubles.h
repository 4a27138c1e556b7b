#pragma once

#include "x86/simd/casts.h"

// For kernels that compute in f64 whatever the dtype of their floats. f64 holds the square of any
// f32, and the product of eight, so such a kernel needs no guard against overflow.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// As `load`, for a loop over vectors of f64.
template <class At>
HWY_INLINE Doubles load_as_doubles(const double* src, At at) {
  return load(src, at);
}

HWY_INLINE Doubles load_as_doubles(const float* src, Whole at) {
  return hn::PromoteTo(Tag<double>(), hn::LoadU(hn::Half<Tag<float>>(), src + at.i));
}

HWY_INLINE Doubles load_as_doubles(const float* src, Part at) {
  return hn::PromoteTo(Tag<double>(), hn::LowerHalf(hn::Half<Tag<float>>(), load(src, at).v));
}

/// The same for `store`.
template <class At>
HWY_INLINE void store_doubles(double* dst, At at, Doubles x) {
  store(dst, at, x);
}

HWY_INLINE void store_doubles(float* dst, Whole at, Doubles x) {
  const hn::Half<Tag<float>> half;
  hn::StoreU(hn::DemoteTo(half, x.v), half, dst + at.i);
}

HWY_INLINE void store_doubles(float* dst, Part at, Doubles x) {
  const hn::Half<Tag<float>> half;
  store_first(hn::DemoteTo(half, x.v), half, dst + at.i, at.count);
}

/// The most elements that the next two functions take.
inline constexpr int64_t kMostRunDoubles = 2048;

/// As `load_run`, but faster for f16, which goes by way of f32.
inline void load_run_as_doubles(const ConstRun& src, int64_t count, double* dst) {
  if (src.dtype != DType::f16) return load_run(src, count, dst);
  alignas(kLine) std::array<float, kMostRunDoubles> floats;
  load_run(src, count, floats.data());
  load_run({floats.data(), DType::f32}, count, dst);
}

/// As `store_run`, but faster for 16-bit floats, which go by way of f32.
inline void store_run_of_doubles(const double* src, int64_t count, const Run& dst) {
  if (!is_half(dst.dtype)) return store_run(src, count, dst, /*stream=*/false);
  alignas(kLine) std::array<float, kMostRunDoubles> floats;
  store_run(src, count, {floats.data(), DType::f32}, /*stream=*/false);
  store_run(floats.data(), count, dst, /*stream=*/false);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
