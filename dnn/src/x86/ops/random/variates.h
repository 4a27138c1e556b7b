#pragma once

#include <limits>
#include <numbers>

#include "common/math/formulas.h"
#include "common/ops/random/distributions.h"
#include "x86/simd/lanes.h"

// The distributions on vectors, with an element in each lane.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE::variates {

namespace base = x86::HWY_NAMESPACE;

template <class W>
HWY_INLINE Lanes<W> unfused_product(Lanes<W> a, Lanes<W> b) {
  auto product = (a * b).v;
  asm("" : "+v"(product.raw));  // The compiler no longer knows that it is a product.
  return product;
}

template <class W>
HWY_INLINE Lanes<W> round_down(Lanes<W> x) {
  return hn::Floor(x.v);
}

/// The bits of a float's fraction, and the bias of its exponent.
template <class W>
inline constexpr int kFractionBits = std::numeric_limits<W>::digits - 1;
template <class W>
inline constexpr W kExponentBias = std::numeric_limits<W>::max_exponent - 1;
/// A whole number that is added to this appears in the low bits of the sum.
template <class W>
inline constexpr W kWholeBase = uint64_t{1} << kFractionBits<W>;

template <class W>
HWY_INLINE Lanes<W> exponent_of(Lanes<W> x) {
  const auto field = hn::ShiftRight<kFractionBits<W>>(x.template as<hwy::MakeUnsigned<W>>().v);
  const Lanes<W> biased = hn::Or(hn::BitCast(Tag<W>(), field), Lanes<W>(kWholeBase<W>).v);
  return biased - (kWholeBase<W> + kExponentBias<W>);
}

template <class W>
HWY_INLINE Lanes<W> two_to(Lanes<W> n) {
  const auto field = (n + (kWholeBase<W> + kExponentBias<W>)).template as<hwy::MakeUnsigned<W>>();
  return hn::BitCast(Tag<W>(), hn::ShiftLeft<kFractionBits<W>>(field.v));
}

template <class W>
HWY_INLINE bool any(Truths<W> truths) {
  return !hn::AllFalse(Tag<W>(), truths.mask);
}

#include "common/ops/random/strict-inl.h"
#include "common/ops/random/variates-inl.h"

}  // namespace tenon::detail::x86::HWY_NAMESPACE::variates
HWY_AFTER_NAMESPACE();
