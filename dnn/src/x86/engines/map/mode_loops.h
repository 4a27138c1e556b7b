#pragma once

#include "common/plans/mapping.h"
#include "x86/simd/error_functions.h"
#include "x86/simd/exact_math.h"
#include "x86/simd/moves.h"
#include "x86/simd/runs.h"
#include "x86/simd/trigonometry.h"

// The inner loops of the elementwise engine (see map.h): one for each mode and each type W in which
// it computes. They are reached through function pointers, so the rest of the engine is compiled
// once for all modes.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

#include "common/math/mode_formulas-inl.h"

/// A loop computes two vectors at a time, since a long formula on one would wait for its own
/// results.
template <class T>
using Pair = std::array<Lanes<Wide<T>>, 2>;
template <class T>
inline constexpr int64_t kPair = 2 * kLanes<Wide<T>>;

/// Loops take multiples of this many elements: whole pairs, and whole cache lines.
template <class T>
inline constexpr int64_t kMapStep = std::max<int64_t>(kLine / sizeof(T), kPair<T>);

/// Rows of contiguous operands and results. Their length, `count`, is a multiple of kMapStep.
template <class T>
struct LoopJob {
  /// An operand's step is 1, or else 0 to use the same pair all along a row.
  std::array<const T*, 3> operands;
  std::array<int64_t, 3> steps;
  /// Only for bf16: the low half of each operand's f32 bits. That of a constant need not be 0.
  std::array<uint32_t, 3> low_bits;
  T* dst;
  int64_t count;
  bool streams, reads_ahead;
  int64_t rows = 1;
  std::array<int64_t, 3> pitches{};  ///< From one row of an operand to the next.
  int64_t dst_pitch = 0;
  /// Whether the loop works on the rows side by side (see kStreams), or on one after another.
  bool interleaves = false;
};

template <class T>
using ModeLoop = void (*)(const LoopJob<T>&);

/// A pair of bf16 is the even and the odd elements of one vector, which takes no shuffles.
template <class T>
HWY_INLINE Pair<T> load_pair(const T* src, Vec<uint32_t> low_bits) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    const Tag<uint32_t> d;
    const auto both = hn::BitCast(d, hn::LoadU(Tag<uint16_t>(), as_bits(src)));
    return {hn::BitCast(Tag<float>(), hn::Or(hn::ShiftLeft<16>(both), low_bits)),
            hn::BitCast(Tag<float>(), hn::OrAnd(low_bits, both, hn::Set(d, 0xffff0000)))};
  } else {
    return {load(src, Whole{0}), load(src, Whole{kLanes<T>})};
  }
}

/// Rounding to bf16 needs no test for NaN here. One that comes from the operands, or that the
/// processor makes, has 0 in its low half, and so cannot carry.
template <class T, bool kRounds>
HWY_INLINE void store_pair(const Pair<T>& pair, T* dst, bool streams) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    const Tag<uint16_t> d;
    const auto even = pair[0].template as<uint32_t>().v, odd = pair[1].template as<uint32_t>().v;
    const auto both =
        hn::BitCast(d, kRounds ? hn::Or(round_off<16>(even), hn::ShiftLeft<16>(round_off<16>(odd)))
                               : hn::Or(hn::ShiftRight<16>(even), odd));
    streams ? hn::Stream(both, d, as_bits(dst)) : hn::StoreU(both, d, as_bits(dst));
  } else {
    const Sink<T> sink{dst, streams};
    sink.put(Whole{0, streams}, pair[0]);
    sink.put(Whole{kLanes<T>, streams}, pair[1]);
  }
}

/// Whether a mode's result is a bf16 if `a` is, so that it needs no rounding.
constexpr bool keeps_bfloat16(Elemwise::Mode mode) {
  using Mode = Elemwise::Mode;
  return kind_of(mode) == ModeKind::rounding || mode == Mode::sign || mode == Mode::copysign ||
         mode == Mode::hardtanh || mode == Mode::relu6 || mode == Mode::hardtanh_backward ||
         mode == Mode::relu6_backward;
}

template <Elemwise::Mode kMode>
struct ModeFormula {
  template <class V>
  HWY_INLINE V operator()(V a, V b, V c) const {
    return evaluate<kMode>(a, b, c);
  }
};

/// A formula that is not a mode's own names a mode with the same traits.
template <class T, Elemwise::Mode kMode, class Formula = ModeFormula<kMode>>
HWY_FLATTEN void formula_loop(const LoopJob<T>& given) {
  constexpr int kArity = arity_of(kMode);
  const LoopJob<T> job = given;  // A local, which the stores cannot alias.
  // The compiler copies the loop for each setting of flags that it knows to be fixed. That is worth
  // the code only where the formula is short.
  const LoopJob<T>& flags = traits_of(kMode).is_costly ? given : job;
  const int64_t piece = job.interleaves ? 2 * kMapStep<T> : job.count;
  for (int64_t start = 0; start < job.count; start += piece) {
    for (int64_t row = 0; row < job.rows; ++row) {
      std::array<const T*, 3> next{};
      for (int k = 0; k < kArity; ++k)
        next[k] = job.operands[k] + row * job.pitches[k] + start * job.steps[k];
      T* const first = job.dst + row * job.dst_pitch + start;
      T* const end = first + std::min(piece, job.count - start);
#pragma GCC unroll 1
      for (T* dst = first; dst < end; dst += kPair<T>) {
        std::array<Pair<T>, 3> x{};
        for (int k = 0; k < kArity; ++k) {
          if (flags.reads_ahead) prefetch_ahead(next[k], kPair<T>);
          x[k] = load_pair(next[k], hn::Set(Tag<uint32_t>(), job.low_bits[k]));
          next[k] += job.steps[k] * kPair<T>;
        }
        store_pair<T, !keeps_bfloat16(kMode)>(
            {Formula()(x[0][0], x[1][0], x[2][0]), Formula()(x[0][1], x[1][1], x[2][1])}, dst,
            flags.streams);
      }
    }
  }
}

/// a^b for the constant exponents that models use. The cube of an f32 is taken in f64, so that it
/// is rounded only once.
struct Cube {
  HWY_INLINE Doubles operator()(Doubles a, Doubles /*b*/, Doubles /*c*/) const { return a * a * a; }
  HWY_INLINE Floats operator()(Floats a, Floats /*b*/, Floats /*c*/) const {
    return in_f64(a, a, [](Doubles x, Doubles /*same*/) { return x * x * x; });
  }
};

/// Unlike a square root, a power takes -0.0 and -inf for positive.
template <bool kInverse>
struct Root {
  template <class V>
  HWY_INLINE V operator()(V a, V /*b*/, V /*c*/) const {
    const V root = sqrt(select(a == -kInfinity, V(kInfinity), a + 0));
    return kInverse ? V(1) / root : root;
  }
};

/// Whether a mode has a loop that reads and writes bf16. In a cheap one, conversions in passes of
/// their own would take most of the time. The activations have one because models spend time there.
constexpr bool has_bfloat16_loop(Elemwise::Mode mode) {
  if (kind_of(mode) >= ModeKind::activation) return true;
  return takes_floats(mode) && !traits_of(mode).is_costly && !gives_boolean(mode);
}

/// Whether a mode has loops for integers of 8 and 16 bits. Those that are divided are widened
/// first.
constexpr bool has_narrow_loop(Elemwise::Mode mode) {
  return is_computed_in<int32_t>(mode) && !traits_of(mode).is_costly && mode != Elemwise::Mode::div;
}

/// Null for a mode that is not computed in such numbers.
template <class W, Elemwise::Mode kMode>
constexpr ModeLoop<W> loop_if_any() {
  if constexpr (kIsHalf<W>      ? has_bfloat16_loop(kMode)
                : sizeof(W) < 4 ? has_narrow_loop(kMode)
                                : is_computed_in<W>(kMode)) {
    return formula_loop<W, kMode>;
  } else {
    return nullptr;
  }
}

template <class W>
ModeLoop<W> loop_of(const Mapping& mapping) {
  static constexpr auto kLoops = []<size_t... kI>(std::index_sequence<kI...>) {
    return std::array{loop_if_any<W, static_cast<Elemwise::Mode>(kI)>()...};
  }
  (std::make_index_sequence<kElemwiseModes>());
  if constexpr (std::is_floating_point_v<W>) {
    if (mapping.mode == Elemwise::Mode::pow && !mapping.operands[1].tensor) {
      const W exponent = cast<W>(mapping.operands[1].constant);
      if (exponent == 3) return formula_loop<W, Elemwise::Mode::sqrt, Cube>;
      if (exponent == 0.5) return formula_loop<W, Elemwise::Mode::sqrt, Root<false>>;
      if (exponent == -0.5) return formula_loop<W, Elemwise::Mode::sqrt, Root<true>>;
    }
  }
  return kLoops[static_cast<size_t>(mapping.mode)];
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
