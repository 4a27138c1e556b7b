#pragma once

#include "x86/simd/numbers.h"

// Wrappers that give Highway's vectors the operators and function names of plain numbers. A formula
// in common/math/formulas-inl.h is a template over its number type, so with these the same text
// serves scalar code and vector code. A lane is one element of a vector. A comparison gives a truth
// for each lane, and `select` takes the place of a branch.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The result of comparing two Lanes<W>.
template <class W>
struct Truths {
  hn::Mask<Tag<W>> mask;

  HWY_INLINE Truths operator&&(Truths other) const { return {hn::And(mask, other.mask)}; }
  HWY_INLINE Truths operator||(Truths other) const { return {hn::Or(mask, other.mask)}; }
  HWY_INLINE Truths operator!() const { return {hn::Not(mask)}; }
  HWY_INLINE bool all() const { return hn::AllTrue(Tag<W>(), mask); }

  /// The same truths, for selecting among lanes of another type of the same size.
  template <class Other>
  HWY_INLINE Truths<Other> as() const {
    return {hn::RebindMask(Tag<Other>(), mask)};
  }
};

/// A whole vector of integers, f32 or f64. The right side of an operator may be a number.
template <class W>
struct Lanes {
  using Number = W;
  Vec<W> v;

  Lanes() = default;  ///< As for a number, `Lanes{}` is 0.
  HWY_INLINE Lanes(Vec<W> vector) : v(vector) {}
  HWY_INLINE Lanes(W number) : v(hn::Set(Tag<W>(), number)) {}

  HWY_INLINE Lanes operator+(Lanes other) const { return hn::Add(v, other.v); }
  HWY_INLINE Lanes operator-(Lanes other) const { return hn::Sub(v, other.v); }
  HWY_INLINE Lanes operator*(Lanes other) const {
    return combine_lanes<Reduction::mul>(Tag<W>(), v, other.v);
  }
  HWY_INLINE Lanes operator/(Lanes other) const { return hn::Div(v, other.v); }

  HWY_INLINE Truths<W> operator==(Lanes other) const { return {hn::Eq(v, other.v)}; }
  HWY_INLINE Truths<W> operator<(Lanes other) const { return {hn::Lt(v, other.v)}; }
  HWY_INLINE Truths<W> operator<=(Lanes other) const {
    if constexpr (std::is_integral_v<W>) {
      return !(other < *this);
    } else {
      return {hn::Le(v, other.v)};
    }
  }

  /// The same bits.
  template <class Other>
  HWY_INLINE Lanes<Other> as() const {
    return hn::BitCast(Tag<Other>(), v);
  }

  HWY_INLINE std::array<W, kLanes<W>> unpack() const {
    std::array<W, kLanes<W>> numbers;
    hn::StoreU(v, Tag<W>(), numbers.data());
    return numbers;
  }
};

using Floats = Lanes<float>;
using Doubles = Lanes<double>;
using Ints = Lanes<int32_t>;

template <class V>
using Element = typename V::Number;

template <class W>
HWY_INLINE Lanes<W> select(Truths<W> condition, Lanes<W> yes, Lanes<W> no) {
  return hn::IfThenElse(condition.mask, yes.v, no.v);
}

template <class W>
HWY_INLINE Truths<W> is_nan(Lanes<W> x) {
  if constexpr (std::is_integral_v<W>) {
    return {hn::FirstN(Tag<W>(), 0)};
  } else {
    return {hn::IsNaN(x.v)};
  }
}

// On x86, Max and Min give their second operand if either is NaN.

template <class W>
HWY_INLINE Lanes<W> at_least(Lanes<W> x, Lanes<W> bound) {
  return hn::Max(bound.v, x.v);
}

template <class W>
HWY_INLINE Lanes<W> at_most(Lanes<W> x, Lanes<W> bound) {
  return hn::Min(bound.v, x.v);
}

template <class W>
HWY_INLINE Lanes<W> add(Lanes<W> a, Lanes<W> b) {
  return a + b;
}

template <class W>
HWY_INLINE Lanes<W> multiply(Lanes<W> a, Lanes<W> b) {
  return a * b;
}

template <class W>
HWY_INLINE Lanes<W> negate(Lanes<W> x) {
  if constexpr (std::is_unsigned_v<W>) {
    return Lanes<W>() - x;
  } else {
    return hn::Neg(x.v);
  }
}

template <class W>
HWY_INLINE Lanes<W> abs(Lanes<W> x) {
  if constexpr (std::is_unsigned_v<W>) {
    return x;
  } else {
    return hn::Abs(x.v);
  }
}

template <class W>
HWY_INLINE Lanes<W> sqrt(Lanes<W> x) {
  return hn::Sqrt(x.v);
}

/// a * b + c. It rounds once, except on SSE4.2, which has no fused instruction.
template <class W>
HWY_INLINE Lanes<W> fma(Lanes<W> a, std::type_identity_t<Lanes<W>> b,
                        std::type_identity_t<Lanes<W>> c) {
  if constexpr (std::is_integral_v<W>) {
    return a * b + c;
  } else {
    return hn::MulAdd(a.v, b.v, c.v);
  }
}

/// first + rest[0] x + rest[1] x^2 + ...
template <class W, class... Rest>
HWY_INLINE Lanes<W> polynomial(Lanes<W> x, W first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return fma(polynomial(x, rest...), x, first);
  }
}

template <class W>
HWY_INLINE Lanes<W> with_sign_of(Lanes<W> size, Lanes<W> sign) {
  return hn::CopySign(size.v, sign.v);
}

/// Calls `combine(a, b)` on ever narrower halves of a vector, and returns the one lane that is
/// left.
template <class D, class Combine>
HWY_INLINE hn::TFromD<D> fold_lanes(D /*d*/, hn::Vec<D> v, const Combine& combine) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<D> half;
    return fold_lanes(half, combine(hn::LowerHalf(half, v), hn::UpperHalf(half, v)), combine);
  }
}

template <class W>
HWY_INLINE W sum_of_lanes(Lanes<W> x) {
  return fold_lanes(Tag<W>(), x.v, [](auto a, auto b) { return hn::Add(a, b); });
}

/// The lanes must not be NaN.
template <class W>
HWY_INLINE W max_of_lanes(Lanes<W> x) {
  return fold_lanes(Tag<W>(), x.v, [](auto a, auto b) { return hn::Max(a, b); });
}

/// `f(lane of a, lane of b)`, for what has no vector form.
template <class W, class F>
HWY_NOINLINE Lanes<W> lane_by_lane(Lanes<W> a, Lanes<W> b, const F& f) {
  auto results = a.unpack();
  const auto others = b.unpack();
  for (int64_t i = 0; i < kLanes<W>; ++i) results[i] = f(results[i], others[i]);
  return hn::LoadU(Tag<W>(), results.data());
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
