#pragma once

#include "x86/simd/lanes.h"
#include "x86/simd/writer.h"

// Loops over a contiguous run of elements. A loop's body is a generic lambda, written once for a
// place `at`: a Whole vector, or the Part of one that ends a run. Parts touch nothing past the end.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

struct Whole {
  int64_t i;
  bool streams = false;  ///< Whether a Sink streams here.
};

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
inline constexpr bool kHasMaskedMoves = kIsa != Isa::sse4 && sizeof(T) >= 4;

template <class T>
HWY_NOINLINE Lanes<Wide<T>> load_through_stack(const T* src, int64_t count) {
  std::array<T, kLanes<Wide<T>>> elements{};
  std::memcpy(elements.data(), src, count * sizeof(T));
  return load(elements.data(), Whole{0});
}

template <class T>
HWY_NOINLINE void store_through_stack(T* dst, int64_t count, Lanes<Wide<T>> x) {
  std::array<T, kLanes<Wide<T>>> elements;
  store(elements.data(), Whole{0}, x);
  std::memcpy(dst, elements.data(), count * sizeof(T));
}

/// The other lanes are 0.
template <class T>
HWY_INLINE Lanes<Wide<T>> load(const T* src, Part at) {
  if constexpr (kHasMaskedMoves<T>) {
    return hn::MaskedLoad(hn::FirstN(Tag<T>(), at.count), Tag<T>(), src + at.i);
  } else {
    return load_through_stack(src + at.i, at.count);
  }
}

template <class T>
HWY_INLINE void store(T* dst, Part at, Lanes<Wide<T>> x) {
  if constexpr (kHasMaskedMoves<T>) {
    hn::BlendedStore(x.v, hn::FirstN(Tag<T>(), at.count), Tag<T>(), dst + at.i);
  } else {
    store_through_stack(dst + at.i, at.count, x);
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

/// The floats that a thread's own row takes: whole cache lines, and so whole vectors.
inline int64_t room_for(int64_t count) {
  constexpr int64_t kPerLine = kLine / sizeof(float);
  return std::min(ceil_div(count, kPerLine), INT64_MAX / kLine) * kPerLine;
}

/// Whether to stream `dst`. In place, its lines are in the cache already.
inline bool should_stream(const TensorND& dst, const void* partner = nullptr) {
  return should_stream(dst.layout.span_bytes()) && dst.data != partner;
}

/// A run of output. Whoever streams to it calls hwy::FlushStream before its task ends.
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
        const Tag<W> d;
        return hn::Stream(std::is_same_v<T, float16> ? to_float16(d, x.v) : to_bfloat16(d, x.v),
                          hn::Rebind<uint16_t, Tag<W>>(), reinterpret_cast<uint16_t*>(data + at.i));
      }
    }
    store(data, at, x);
  }

  /// As for_lanes, but in three stretches, so that only whole cache lines are streamed.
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

/// Two sums over any number of runs. They move to f64 before rounding can build up.
class SumPair {
 public:
  struct Terms {
    Floats first, second{};
  };

  /// Adds `terms(at)` over 0..count-1.
  template <class TermsAt>
  HWY_INLINE void add(int64_t count, const TermsAt& terms) {
    for (int64_t done = 0; done < count; done += kStretch) {
      if (pending_ >= kStretch) settle();
      const int64_t n = std::min(kStretch, count - done);
      pending_ += n;
      const auto take = [&](Terms& sums, auto at) {
        const Terms next = terms(at);
        sums = {sums.first + within(at, next.first), sums.second + within(at, next.second)};
      };
      // Taking turns between two accumulators hides the latency of an addition.
      int64_t i = done;
      for (; i + 2 * kLanes<float> <= done + n; i += 2 * kLanes<float>) {
        take(now_, Whole{i});
        take(then_, Whole{i + kLanes<float>});
      }
      if (i + kLanes<float> <= done + n) {
        take(now_, Whole{i});
        i += kLanes<float>;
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

  Terms now_{}, then_{};
  int64_t pending_ = 0;
  std::array<double, 2> totals_{};
};

template <class TermsAt>
HWY_INLINE std::array<double, 2> sum_pair(int64_t count, const TermsAt& terms) {
  SumPair sums;
  sums.add(count, terms);
  return sums.totals();
}

/// Calls `f(T{})` for f16, bf16 or f32.
template <class F>
void visit_tuned_float(DType dtype, F&& f) {
  dtype == DType::f32 ? f(float{}) : dtype == DType::bf16 ? f(bfloat16{}) : f(float16{});
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
