#pragma once

#include "x86/simd/lanes.h"
#include "x86/simd/writer.h"

// Loops over a run, which here is some contiguous elements of any length and alignment.
//
// A vector loop usually needs a second copy of its body for the elements that do not fill a vector.
// Here the body is a generic lambda, written once, whose argument `at` says where it is. `at` is a
// Whole for a full vector, and a Part for an incomplete one. `load` and `store` are overloaded on
// the two, so the main loop has no masks, and a Part touches no memory past the end:
//
//   for_lanes(count, [&](auto at) { store(dst, at, load(src, at) * 2); });
//
// A Sink adds streaming stores to such a loop, and a SumPair adds accurate sums.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The place of a full vector, which starts at element `i` of a run.
struct Whole {
  int64_t i;
  bool streams = false;  ///< Whether a Sink streams here.
};

/// The place of an incomplete vector: `count` elements from element `i` on.
struct Part {
  int64_t i, count;
};

template <class T>
HWY_INLINE Lanes<Wide<T>> load(const T* src, Whole at) {
  return load_wide(Tag<Wide<T>>(), src + at.i);
}

template <class T>
HWY_INLINE void store(T* dst, Whole at, Lanes<Wide<T>> x) {
  store_narrow(x.v, Tag<Wide<T>>(), dst + at.i);
}

template <class T>
HWY_NOINLINE Lanes<Wide<T>> load_through_stack(const T* src, int64_t count) {
  std::array<T, kLanes<Wide<T>>> elements{};
  std::memcpy(elements.data(), src, count * sizeof(T));
  return load(elements.data(), Whole{0});
}

/// The other lanes are 0.
template <class T>
HWY_INLINE Lanes<Wide<T>> load(const T* src, Part at) {
  if constexpr (kIsa == Isa::sse4) {
    return load_through_stack(src + at.i, at.count);
  } else if constexpr (kIsHalf<T>) {
    // AVX2 masks only 32-bit lanes, so this loads whole pairs, and then blends in the last element.
    const hn::Rebind<uint16_t, Tag<float>> d;
    const hn::Repartition<int32_t, decltype(d)> pairs;
    const auto* const first = reinterpret_cast<const int32_t*>(src + at.i);
    const auto most = hn::BitCast(d, hn::MaskedLoad(hn::FirstN(pairs, at.count / 2), pairs, first));
    const auto last = hn::Set(d, src[at.i + at.count - 1].bits);
    const auto all = hn::IfThenElse(hn::FirstN(d, at.count - 1), most, last);
    return from_half<T>(Tag<float>(), hn::IfThenElseZero(hn::FirstN(d, at.count), all));
  } else {
    return hn::MaskedLoad(hn::FirstN(Tag<T>(), at.count), Tag<T>(), src + at.i);
  }
}

/// Stores fewer lanes than a vector has, with one narrower store for each bit of `count`. A masked
/// store takes some twenty cycles on AMD's processors before AVX-512.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> v, D d, hn::TFromD<D>* dst, int64_t count) {
  if constexpr (kIsa == Isa::avx512) {
    hn::BlendedStore(v, hn::FirstN(d, count), d, dst);
  } else if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    constexpr int64_t kHalf = hn::MaxLanes(D()) / 2;
    auto rest = hn::LowerHalf(half, v);
    if ((count & kHalf) != 0) {
      hn::StoreU(std::exchange(rest, hn::UpperHalf(half, v)), half, dst);
      dst += kHalf;
    }
    store_first(rest, half, dst, count);
  }
}

template <class T>
HWY_INLINE void store(T* dst, Part at, Lanes<Wide<T>> x) {
  if constexpr (kIsHalf<T>) {
    store_first(to_half<T>(Tag<float>(), x.v), hn::Rebind<uint16_t, Tag<float>>(),
                reinterpret_cast<uint16_t*>(dst + at.i), at.count);
  } else {
    store_first(x.v, Tag<T>(), dst + at.i, at.count);
  }
}

/// `x`, but `otherwise` in the lanes past the end.
template <class W>
HWY_INLINE Lanes<W> within(Whole /*at*/, Lanes<W> x, Lanes<W> /*otherwise*/ = {}) {
  return x;
}

template <class W>
HWY_INLINE Lanes<W> within(Part at, Lanes<W> x, Lanes<W> otherwise = {}) {
  return hn::IfThenElse(hn::FirstN(Tag<W>(), at.count), x.v, otherwise.v);
}

/// Calls `body(at)` over 0..count-1, in vectors of W.
template <class W = float, class Body>
HWY_INLINE void for_lanes(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes<W> <= count; i += kLanes<W>) body(Whole{i});
  if (i < count) body(Part{i, count - i});
}

/// Covers 0..count-1 with calls of `body(array of places)`. The array has kMost vectors where it
/// can, so that they share the work that does not depend on the place, and their sums run side by
/// side.
template <class W, size_t kMost, class Body>
HWY_INLINE void for_lane_groups(int64_t count, const Body& body, int64_t first = 0) {
  if constexpr (kMost > 1) {
    for (; first + int64_t{kMost} * kLanes<W> <= count; first += kMost * kLanes<W>) {
      body([&]<size_t... kI>(std::index_sequence<kI...>) {
        return std::array{Whole{first + int64_t{kI} * kLanes<W>}...};
      }(std::make_index_sequence<kMost>()));
    }
    for_lane_groups<W, kMost / 2>(count, body, first);
  } else {
    for (; first + kLanes<W> <= count; first += kLanes<W>) body(std::array{Whole{first}});
    if (first < count) body(std::array{Part{first, count - first}});
  }
}

/// `count` floats or doubles, rounded up to whole cache lines. Scratch rows of this size can be
/// accessed in whole vectors, and those of different threads do not overlap in a line.
inline int64_t room_for(int64_t count) {
  constexpr int64_t kPerLine = kLine / sizeof(float);
  return std::min(ceil_div(count, kPerLine), INT64_MAX / kLine) * kPerLine;
}

/// Whether to write `dst` with streaming stores. `partner` is an input that it may be. If it is,
/// its lines have just been read into the cache, and streaming would save nothing.
inline bool should_stream(const TensorND& dst, const void* partner = nullptr) {
  return should_stream(dst.layout.span_bytes()) && dst.data != partner;
}

/// A run of output, and whether to write it with streaming stores, which bypass the cache (see
/// writer.h). Those are weakly ordered, so whoever streams calls hwy::FlushStream before its task
/// ends.
template <class T>
struct Sink {
  using W = Wide<T>;
  static constexpr int64_t kPerLine = kLine / sizeof(T);

  T* data = nullptr;
  bool streams = false;

  HWY_INLINE Sink operator+(int64_t offset) const { return {data + offset, streams}; }

  /// The elements before the next cache line starts.
  HWY_INLINE int64_t head() const { return bytes_to_alignment(data, kLine) / int64_t{sizeof(T)}; }

  HWY_INLINE void put(Part at, Lanes<W> x) const { store(data, at, x); }
  HWY_INLINE void put(Whole at, Lanes<W> x) const {
    if constexpr (!kIsHalf<T>) {
      if (at.streams) return hn::Stream(x.v, Tag<T>(), data + at.i);
    } else if constexpr (kLanes<W> * sizeof(T) >= 16) {
      if (at.streams) {
        return hn::Stream(to_half<T>(Tag<W>(), x.v), hn::Rebind<uint16_t, Tag<W>>(),
                          reinterpret_cast<uint16_t*>(data + at.i));
      }
    }
    store(data, at, x);
  }

  /// As the free for_lanes, for a body that calls `put`. Only whole cache lines may be streamed, so
  /// the elements before the first whole line and after the last get ordinary stores.
  template <class Body>
  HWY_INLINE void for_lanes(int64_t count, const Body& body) const {
    const bool worthwhile = streams && (head() == 0 || count >= 8 * kPerLine);
    const int64_t first = worthwhile ? head() : count;
    const int64_t last = count - (count - first) % kPerLine;
    // A last line that is not streamed must be read first, and would hold up the stores behind it.
    if (last < count) prefetch(data + last);
    int64_t i = 0;
#pragma GCC unroll 1
    for (const int64_t end : {first, count}) {
      for (; i + kLanes<W> <= end; i += kLanes<W>) body(Whole{i});
      if (i < end) body(Part{i, end - i});
      for (i = end; i < last; i += kPerLine) {
        for (int64_t j = 0; j < kPerLine; j += kLanes<W>) body(Whole{i + j, /*streams=*/true});
      }
    }
  }
};

template <class T>
Sink<T> sink_of(const TensorND& dst, const void* partner = nullptr) {
  return {dst.as<T>(), should_stream(dst, partner)};
}

template <class T>
Sink<T> sink_of(const std::optional<TensorND>& dst, const void* partner = nullptr) {
  return dst ? sink_of<T>(*dst, partner) : Sink<T>();
}

/// What one vector of elements adds to a SumPair.
template <class W>
struct Terms {
  Lanes<W> first, second{};
};

/// Two sums that are taken side by side, such as those of x and x^2, over any number of runs. Terms
/// are added in vectors of W, for speed. After every thousand or two, the vectors are emptied into
/// f64 totals, so that rounding cannot build up.
template <class W>
class SumPair {
 public:
  /// Adds `terms(at)` over 0..count-1.
  template <class TermsAt>
  HWY_INLINE void add(int64_t count, const TermsAt& terms) {
    for (int64_t done = 0; done < count; done += kStretch) {
      if (pending_ >= kStretch) settle();
      const int64_t n = std::min(kStretch, count - done);
      pending_ += n;
      const auto take = [&](Terms<W>& sums, auto at) {
        const Terms<W> next = terms(at);
        sums = {sums.first + within(at, next.first), sums.second + within(at, next.second)};
      };
      // Taking turns between two accumulators hides the latency of an addition.
      int64_t i = done;
      for (; i + 2 * kLanes<W> <= done + n; i += 2 * kLanes<W>) {
        take(now_, Whole{i});
        take(then_, Whole{i + kLanes<W>});
      }
      if (i + kLanes<W> <= done + n) {
        take(now_, Whole{i});
        i += kLanes<W>;
      }
      if (i < done + n) take(then_, Part{i, done + n - i});
    }
  }

  HWY_INLINE std::array<double, 2> totals() {
    settle();
    return totals_;
  }

 private:
  static constexpr int64_t kStretch = 1024;

  HWY_INLINE void settle() {
    totals_[0] += sum_of_lanes(now_.first + then_.first);
    totals_[1] += sum_of_lanes(now_.second + then_.second);
    now_ = then_ = {};
    pending_ = 0;
  }

  Terms<W> now_{}, then_{};
  int64_t pending_ = 0;
  std::array<double, 2> totals_{};
};

template <class W, class TermsAt>
HWY_INLINE std::array<double, 2> sum_pair(int64_t count, const TermsAt& terms) {
  SumPair<W> sums;
  sums.add(count, terms);
  return sums.totals();
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
