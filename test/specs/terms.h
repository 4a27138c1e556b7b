#pragma once

#include "drivers/floats.h"

namespace tenon::test {

/// Sums of products of these are exact in f32, in any order. So a result must be the exact one,
/// rounded once.
inline Input terms(const Shape& shape) { return data(shape, quarters(-2, 2)); }

enum Extra : unsigned { kBias = 1, kAddend = 2, kWideBias = 4, kWideOutput = 8 };

inline Input wide_if(bool wide, const Input& input) { return wide ? widened(input) : input; }

/// A hinted f32 suits only 16-bit floats.
inline DTypes dtypes_for(unsigned extras, const DTypes& given) {
  return (extras & (kWideOutput | kAddend)) == kWideOutput ? kHalves : given;
}

inline LayoutHint hint_for(unsigned extras) {
  return (extras & (kWideOutput | kAddend)) == kWideOutput ? LayoutHint{DType::f32} : LayoutHint{};
}

/// The next f32 after 1. TF32 would round it.
inline constexpr double kAboveOne = 1 + 0x1p-23;

}  // namespace tenon::test
