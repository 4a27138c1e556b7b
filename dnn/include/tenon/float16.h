#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tenon {

/// Storage for a 16-bit IEEE-style float. It converts and has no arithmetic: compute in float.
/// Conversions use integer operations, so the floating-point mode does not affect them.
template <int kFractionBits>
struct Float16 {
  uint16_t bits = 0;

  constexpr Float16() = default;

  /// Rounds once, to nearest even.
  constexpr explicit Float16(double value) {
    const auto wide = std::bit_cast<uint64_t>(value);
    bits = static_cast<uint16_t>((wide >> 48 & kSign) | round(wide & ~(uint64_t{1} << 63)));
  }

  /// Exact.
  constexpr explicit operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & kSign) << 16;
    return std::bit_cast<float>(sign | widen(bits & ~kSign));
  }

 private:
  static constexpr uint32_t kSign = 0x8000;
  static constexpr uint32_t kOne = 1U << kFractionBits;
  static constexpr uint32_t kInfinity = kSign - kOne;
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;

  static constexpr uint64_t round(uint64_t magnitude) {
    constexpr uint64_t kImplicitBit = uint64_t{1} << 52;
    if (magnitude > 0x7ff * kImplicitBit) return kInfinity | kOne >> 1;
    const int exponent = static_cast<int>(magnitude >> 52) - 1023 + kBias;
    const int dropped = 52 - kFractionBits + std::max(1 - exponent, 0);
    if (dropped > 53) return 0;
    const uint64_t significand = (magnitude & (kImplicitBit - 1)) | kImplicitBit;
    const uint64_t below_half = (uint64_t{1} << (dropped - 1)) - 1;
    const uint64_t rounded = (significand + below_half + (significand >> dropped & 1)) >> dropped;
    // The implicit bit, and any carry out of the fraction, add into the exponent field.
    const uint64_t exponent_field = static_cast<uint64_t>(std::max(exponent - 1, 0)) * kOne;
    return std::min<uint64_t>(exponent_field + rounded, kInfinity);
  }

  static constexpr uint32_t widen(uint32_t magnitude) {
    constexpr int kShift = 23 - kFractionBits;
    if (kBias == 127 || magnitude == 0) return magnitude << kShift;
    if (magnitude >= kInfinity) return 0x7f800000 | magnitude << kShift;
    // A denormal is normal in float: move its leading bit up to the implicit place.
    const int lift = std::max(std::countl_zero(magnitude) - (31 - kFractionBits), 0);
    return (magnitude << (kShift + lift)) + (static_cast<uint32_t>(127 - kBias - lift) << 23);
  }
};

using float16 = Float16<10>;
using bfloat16 = Float16<7>;

}  // namespace tenon
