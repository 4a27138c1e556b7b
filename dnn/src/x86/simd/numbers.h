#pragma once

#include "common/math/numbers.h"
#include "x86/simd/simd.h"

// Vector loads, stores and reductions for every element type: the counterparts of
// common/math/numbers.h. Arithmetic on a T is done in Wide<T>, which is f32 for the 16-bit floats.
// `load_wide` converts to that type and `store_narrow` rounds back from it. Their tag D has lanes
// of Wide<T>, so a vector of 16-bit floats takes half as many bytes in memory as in a register.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Highway's own conversions lose infinity and NaN without F16C.
template <class D>
HWY_INLINE hn::Vec<D> from_float16(D d, hn::Vec<hn::Rebind<uint16_t, D>> bits) {
  if constexpr (kIsa != Isa::sse4) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  } else {
    // Moved into place, the fields read as the value over 2^112, even for a denormal.
    const hn::RebindToSigned<D> di;
    const auto wide = hn::PromoteTo(di, bits);
    const auto size = hn::And(wide, hn::Set(di, 0x7fff));
    const auto moved = hn::ShiftLeft<13>(size);
    const auto finite = hn::BitCast(di, hn::Mul(hn::BitCast(d, moved), hn::Set(d, 0x1p112F)));
    const auto result = hn::IfThenElse(hn::Lt(size, hn::Set(di, 0x7c00)), finite,
                                       hn::Or(moved, hn::Set(di, 0x7f800000)));
    return hn::BitCast(d, hn::Or(result, hn::ShiftLeft<16>(hn::Xor(wide, size))));
  }
}

/// `bits` without its low kDropped bits, rounded to nearest even.
template <int kDropped, class V>
HWY_INLINE V round_off(V bits) {
  const hn::DFromV<V> d;
  const auto odd = hn::And(hn::ShiftRight<kDropped>(bits), hn::Set(d, 1));
  return hn::ShiftRight<kDropped>(
      hn::Add(hn::Add(bits, odd), hn::Set(d, (1 << (kDropped - 1)) - 1)));
}

template <class D>
HWY_INLINE auto to_float16(D d, hn::Vec<D> v) {
  const hn::Rebind<uint16_t, D> d16;
  if constexpr (kIsa != Isa::sse4) {
    return hn::BitCast(d16, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v));
  } else {
    const hn::RebindToSigned<D> di;
    const auto size = hn::BitCast(di, hn::Abs(v));
    const auto normal = round_off<13>(hn::Sub(size, hn::Set(di, 112 << 23)));
    // Adding 0.5 rounds to a multiple of 2^-24, and leaves that multiple in the low bits.
    const auto half = hn::Set(d, 0.5F);
    const auto tiny = hn::Sub(hn::BitCast(di, hn::Add(hn::Abs(v), half)), hn::BitCast(di, half));
    auto result = hn::IfThenElse(hn::Lt(size, hn::Set(di, 113 << 23)), tiny,
                                 hn::Min(normal, hn::Set(di, 0x7c00)));
    result = hn::IfThenElse(hn::RebindMask(di, hn::IsNaN(v)), hn::Set(di, 0x7e00), result);
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(di, v)), hn::Set(di, 0x8000));
    return hn::DemoteTo(d16, hn::Or(result, sign));
  }
}

/// The nearest bf16 of each lane, in the low half of the lane. Highway's own conversion truncates.
template <class D>
HWY_INLINE auto round_to_bfloat16(D /*d*/, hn::Vec<D> v) {
  const hn::RebindToUnsigned<D> du;
  const auto bits = hn::BitCast(du, v);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
  const auto rounded = hn::Add(hn::Add(bits, hn::Set(du, 0x7fff)), odd);
  const auto quiet = hn::Or(bits, hn::Set(du, 0x400000));
  const auto chosen =
      hn::IfThenElse(hn::IsNaN(v), hn::BitCast(D(), quiet), hn::BitCast(D(), rounded));
  return hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<16>(hn::BitCast(du, chosen)));
}

/// These convert between f32 and the bits of the 16-bit float T.
template <class T, class D>
HWY_INLINE auto to_half(D d, hn::Vec<D> v) {
  if constexpr (std::is_same_v<T, float16>) {
    return to_float16(d, v);
  } else {
    return hn::DemoteTo(hn::Rebind<uint16_t, D>(), round_to_bfloat16(d, v));
  }
}

template <class T, class D>
HWY_INLINE hn::Vec<D> from_half(D d, hn::Vec<hn::Rebind<uint16_t, D>> bits) {
  if constexpr (std::is_same_v<T, float16>) return from_float16(d, bits);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
}

template <class D, class T>
HWY_INLINE hn::Vec<D> load_wide(D d, const T* src) {
  if constexpr (std::is_same_v<T, Flag>) {
    return hn::Min(hn::LoadU(d, reinterpret_cast<const uint8_t*>(src)), hn::Set(d, 1));
  } else if constexpr (kIsHalf<T>) {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(src));
    return from_half<T>(d, bits);
  } else {
    return hn::LoadU(d, src);
  }
}

template <class D, class T>
HWY_INLINE void store_narrow(hn::Vec<D> v, D d, T* dst) {
  if constexpr (kIsHalf<T>) {
    hn::StoreU(to_half<T>(d, v), hn::Rebind<uint16_t, D>(), reinterpret_cast<uint16_t*>(dst));
  } else {
    hn::StoreU(v, d, reinterpret_cast<Wide<T>*>(dst));
  }
}

/// Converts contiguous elements, as a C++ cast of their wide values would.
template <class From, class To>
void convert(const From* HWY_RESTRICT src, int64_t count, To* HWY_RESTRICT dst) {
  int64_t i = 0;
  if constexpr (std::is_same_v<Wide<From>, Wide<To>>) {
    const Tag<Wide<To>> d;
    for (; i + kLanes<Wide<To>> <= count; i += kLanes<Wide<To>>) {
      store_narrow(load_wide(d, src + i), d, dst + i);
    }
  }
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number.
  for (; i < count; ++i) dst[i] = narrow<To>(static_cast<Wide<To>>(widen(src[i])));
}

template <Reduction kReduction, class D>
HWY_INLINE hn::Vec<D> combine_lanes(D d, hn::Vec<D> a, hn::Vec<D> b) {
  if constexpr (kReduction == Reduction::none) {
    return b;
  } else if constexpr (kReduction == Reduction::add) {
    return hn::Add(a, b);
  } else if constexpr (kReduction == Reduction::mul && sizeof(hn::TFromD<D>) == 1) {
    // x86 multiplies no bytes, but the low byte of a wider product is theirs.
    const hn::Repartition<uint16_t, D> pairs;
    const auto x = hn::BitCast(pairs, a);
    const auto y = hn::BitCast(pairs, b);
    const auto odd = hn::ShiftLeft<8>(hn::Mul(hn::ShiftRight<8>(x), hn::ShiftRight<8>(y)));
    return hn::BitCast(d, hn::Or(odd, hn::And(hn::Mul(x, y), hn::Set(pairs, 0xff))));
  } else if constexpr (kReduction == Reduction::mul) {
    return hn::Mul(a, b);
  } else if constexpr (std::is_integral_v<hn::TFromD<D>>) {
    return kReduction == Reduction::max ? hn::Max(a, b) : hn::Min(a, b);
  } else {
    const auto beats = kReduction == Reduction::max ? hn::Gt(b, a) : hn::Lt(b, a);
    return hn::IfThenElse(hn::Or(beats, hn::IsNaN(b)), b, a);
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
