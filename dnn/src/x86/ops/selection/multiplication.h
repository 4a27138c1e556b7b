#pragma once

#include <limits>

#include "common/ops/selection/cumprod.h"
#include "x86/ops/selection/scanner.h"
#include "x86/simd/as_doubles.h"

// The arithmetic of Cumprod, as an operation for scanner.h. All floats are multiplied in f64. The
// lanes of one vector of f32 then cannot overflow, and the carry from vector to vector is the
// running product itself, so no partial product is out of range unless a result is.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

template <class Stored>
struct Multiplication {
  using Number = Stored;
  using W = Factor<Stored>;
  using Summary = RunningProduct<W>;
  using ColumnTag = Tag<W>;
  static constexpr Reduction kReduction = Reduction::mul;

  HWY_INLINE static Vec<W> get(const Stored* in) { return factors_at(in, Whole{0}).v; }

  template <class Out>
  HWY_INLINE static void put(Vec<W> products, Out* out, bool stream) {
    const hn::Rebind<Out, Tag<W>> d;
    if constexpr (std::is_same_v<Out, W>) {
      store_or_stream(stream, products, d, out);
    } else if constexpr (kIsa != Isa::sse4) {
      store_or_stream(stream, hn::DemoteTo(d, products), d, out);
    } else {
      store_doubles(out, Whole{0}, products);  // Two floats are too few to stream.
    }
  }

  /// The lanes of `x`, moved up by `places`, with `filler` in those that they leave.
  HWY_INLINE static Lanes<W> moved_up(Lanes<W> x, int places, Lanes<W> filler) {
    const auto from = hn::Max(hn::Iota(Places(), -places), hn::Zero(Places()));
    return hn::IfThenElse(hn::FirstN(Tag<W>(), places), filler.v,
                          hn::TableLookupLanes(x.v, hn::IndicesFromVec(Tag<W>(), from)));
  }

  /// The last lane of `x`, in all of them.
  HWY_INLINE static Lanes<W> last_of(Lanes<W> x) {
    const auto from = hn::Set(Places(), kLanes<W> - 1);
    return hn::TableLookupLanes(x.v, hn::IndicesFromVec(Tag<W>(), from));
  }

  HWY_INLINE static Lanes<W> reversed(Lanes<W> x) { return hn::Reverse(Tag<W>(), x.v); }

  template <bool kReverse, class Out>
  HWY_INLINE static W scan(const Stored* in, Out* out, int64_t count, W base, bool exclusive,
                           bool stream) {
    if (count < 8) return scan_singly<kReverse>(in, out, count, base, exclusive);
    stream = stream && address_of(kReverse ? out + count : out) % (kLanes<W> * sizeof(Out)) == 0;
    Lanes<W> carry = base;
    int64_t done = 0;
    for (; done + kLanes<W> <= count; done += kLanes<W>) {
      const Whole at{kReverse ? count - done - kLanes<W> : done};
      prefetch(in + at.i, kReverse ? -2048 : 2048);
      Lanes<W> products = get(in + at.i);
      if (kReverse) products = reversed(products);
#pragma GCC unroll 4
      for (int places = 1; places < kLanes<W>; places *= 2)
        products = products * moved_up(products, places, 1);
      const Lanes<W> result = carry * (exclusive ? moved_up(products, 1, 1) : products);
      put((kReverse ? reversed(result) : result).v, out + at.i, stream);
      carry = carry * last_of(products);
    }
    const int64_t rest = kReverse ? 0 : done;
    return scan_singly<kReverse>(in + rest, out + rest, count - done, hn::GetLane(carry.v),
                                 exclusive);
  }

  /// Turning goes by fours, so lines of 5 or 6 would cost as much as those of 8.
  static bool turns(int64_t length) requires std::is_floating_point_v<W> {
    return length <= 4 || (length >= 7 && length < 24);
  }

  /// In place. Element j of line i is at `values[j * pitch + i]`.
  static void scan_turned(Stored* values, int64_t length, int64_t pitch, int64_t lines,
                          bool exclusive, bool reverse) {
    for (int64_t line = 0; line < lines; line += kLanes<W>) {
      Lanes<W> product = 1;
      for (int64_t done = 0; done < length; ++done) {
        Stored* const at = values + (reverse ? length - 1 - done : done) * pitch + line;
        const Lanes<W> before = std::exchange(product, product * get(at));
        put((exclusive ? before : product).v, at, /*stream=*/false);
      }
    }
  }

  static Summary summarize(const Stored* in, int64_t count) {
    // So many fractions below 2 cannot overflow.
    constexpr int64_t kStretch = 512 * kLanes<W>;
    Summary total;
    for (int64_t done = 0; done < count; done += kStretch)
      total = followed_by(total, summarize_stretch(in + done, std::min(kStretch, count - done)));
    return total;
  }

 private:
  using Places = hn::RebindToSigned<Tag<W>>;

  template <bool kReverse, class Out>
  HWY_INLINE static W scan_singly(const Stored* in, Out* out, int64_t count, W product,
                                  bool exclusive) {
    for (int64_t done = 0; done < count; ++done) {
      const int64_t at = kReverse ? count - done - 1 : done;
      const W before = std::exchange(product, product * in[at]);
      out[at] = static_cast<Out>(exclusive ? before : product);
    }
    return product;
  }

  template <class At>
  HWY_INLINE static Lanes<W> factors_at(const Stored* in, At at) {
    if constexpr (std::is_floating_point_v<W>) {
      return load_as_doubles(in, at);
    } else {
      return load(in, at);
    }
  }

  static Summary summarize_stretch(const Stored* in, int64_t count) {
    Lanes<W> fractions = 1;
    Lanes<int64_t> exponents{};
    for_lanes<W>(count, [&](auto at) {
      Lanes<W> x = within(at, factors_at(in, at), Lanes<W>(1));
      if constexpr (std::is_floating_point_v<W>) exponents = exponents + take_exponents(x);
      fractions = fractions * x;
    });
    Summary total;
    for (const W fraction : fractions.unpack()) total = followed_by(total, Summary(fraction));
    if constexpr (std::is_floating_point_v<W>)
      total.exponent += static_cast<W>(sum_of_lanes(exponents));
    return total;
  }

  /// Divides each normal number by a power of two, to a size from 1 up to 2. Returns the powers.
  HWY_INLINE static Lanes<int64_t> take_exponents(Doubles& x) {
    using Limits = std::numeric_limits<double>;
    const auto is_normal = Doubles(Limits::min()) <= abs(x) && abs(x) <= Limits::max();
    const Lanes<uint64_t> field =
        hn::ShiftRight<52>(select(is_normal, abs(x), Doubles(1)).as<uint64_t>().v);
    const Lanes<int64_t> exponents = field.as<int64_t>() - 1023;
    x = (x.as<int64_t>() - hn::ShiftLeft<52>(exponents.v)).as<double>();
    return exponents;
  }
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
