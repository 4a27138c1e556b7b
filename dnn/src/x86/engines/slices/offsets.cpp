#include "x86/engines/slices/offsets.h"

#include "x86/simd/index_range.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

using Offsets = Vec<int64_t>;
constexpr int64_t kStep = kLanes<int64_t>;

/// One coordinate of a vector of tuples.
class Coordinate {
 public:
  Coordinate(const Lookup& lookup, int j)
      : last_(hn::Set(d_, lookup.rule.extent(j) - 1)),
        wrap_(hn::Set(d_, lookup.rule.bounds == Bounds::wrap ? lookup.rule.extent(j) : 0)),
        stride_(hn::Set(d_, lookup.strides[j] * lookup.element_size)) {}

  /// Adds its part of the offsets, and sets the sign of `outside` in the lanes that are.
  HWY_INLINE void add(Offsets values, Offsets& offsets, Offsets& outside) const {
    const auto at = hn::Add(values, hn::IfThenElseZero(hn::Lt(values, hn::Zero(d_)), wrap_));
    outside = hn::Or3(outside, at, hn::Sub(last_, at));
    offsets = hn::Add(offsets, hn::Mul(at, stride_));
  }

 private:
  static constexpr Tag<int64_t> d_{};
  Offsets last_, wrap_, stride_;
};

/// Resolves whole vectors of tuples whose bases are evenly spaced, with `add(i, offsets, outside)`
/// for the coordinates of tuples i and on.
template <class Add>
HWY_INLINE bool resolve_vectors(int64_t count, int64_t base, int64_t step,
                                int64_t* HWY_RESTRICT out, const Add& add) {
  const Tag<int64_t> d;
  auto bases = hn::Add(hn::Set(d, base), hn::Mul(hn::Iota(d, 0), hn::Set(d, step)));
  const auto advance = hn::Mul(hn::Set(d, step), hn::Set(d, kStep));
  auto any_outside = hn::Zero(d);
  for (int64_t i = 0; i < count; i += kStep, bases = hn::Add(bases, advance)) {
    auto offsets = bases;
    auto outside = hn::Zero(d);
    add(i, offsets, outside);
    const auto bad = hn::Lt(outside, hn::Zero(d));
    hn::StoreU(hn::IfThenElse(bad, hn::Set(d, kOutside), offsets), d, out + i);
    any_outside = hn::Or(any_outside, outside);
  }
  return hn::AllFalse(d, hn::Lt(any_outside, hn::Zero(d)));
}

template <class Index>
HWY_INLINE bool resolve_tuples(const Lookup& lookup, const Index* index, int64_t count,
                               int64_t base, int64_t step, int64_t* out) {
  const Tag<int64_t> d;
  const Coordinate first(lookup, 0);
  if (lookup.rule.arity == 1) {
    return resolve_vectors(count, base, step, out, [&](int64_t i, Offsets& sum, Offsets& outside) {
      prefetch_ahead(index + i, kStep);
      first.add(load_widened<int64_t>(index + i), sum, outside);
    });
  }
  const Coordinate second(lookup, 1);
  return resolve_vectors(count, base, step, out, [&](int64_t i, Offsets& sum, Offsets& outside) {
    prefetch_ahead(index + 2 * i, 2 * kStep);
    const auto low = load_widened<int64_t>(index + 2 * i);
    const auto high = load_widened<int64_t>(index + 2 * i + kStep);
    first.add(hn::ConcatEven(d, high, low), sum, outside);
    second.add(hn::ConcatOdd(d, high, low), sum, outside);
  });
}

template <class Index>
HWY_INLINE int64_t resolve_one(const Lookup& lookup, const Index* tuple, int64_t base) {
  for (int j = 0; j < lookup.rule.arity; ++j) {
    const int64_t extent = lookup.rule.extent(j);
    const int64_t at = wrapped(tuple[j], extent, lookup.rule.bounds);
    if (!is_inside(at, extent)) return kOutside;
    base += at * lookup.strides[j] * lookup.element_size;
  }
  return base;
}

template <class Index>
bool resolve(const Lookup& lookup, const Index* tuples, int64_t first, int64_t count,
             int64_t* out) {
  const int arity = lookup.rule.arity;
  const int64_t step = lookup.bases.inner_stride() * lookup.element_size;
  Cursor bases(lookup.bases, first);
  const int64_t period = lookup.index_repeats() ? lookup.tuples : INT64_MAX;
  int64_t tuple = first < period ? first : first % period;
  bool inside = true;
  for (int64_t n = 0; count > 0; bases.advance(n), out += n, count -= n) {
    n = std::min({count, bases.run(), period - tuple});
    const Index* const index = tuples + tuple * arity;
    tuple = tuple + n == period ? 0 : tuple + n;
    const int64_t base = bases.offset() * lookup.element_size;
    // Longer tuples are as quick to walk as to transpose.
    const int64_t vectors = arity == 1 || arity == 2 ? n / kStep * kStep : 0;
    if (vectors > 0) inside &= resolve_tuples(lookup, index, vectors, base, step, out);
    for (int64_t i = vectors; i < n; ++i) {
      out[i] = resolve_one(lookup, index + i * arity, base + i * step);
      inside &= out[i] != kOutside;
    }
  }
  return inside;
}

}  // namespace

bool resolve_offsets(const Lookup& lookup, IndexArray index, int64_t first, int64_t count,
                     int64_t* offsets) {
  return index.visit(
      [&](const auto* typed) { return resolve(lookup, typed, first, count, offsets); });
}

bool all_allowed(const Device& device, const Lookup& lookup, IndexArray index) {
  const IndexRule& rule = lookup.rule;
  if (rule.bounds == Bounds::skip) return true;
  if (rule.arity == 1) {
    const int64_t lowest = rule.bounds == Bounds::wrap ? -rule.extent(0) : 0;
    return index.visit([&](const auto* typed) {
      return all_between(device, typed, lookup.tuples, lowest, rule.extent(0) - 1);
    });
  }
  return parallel_all(device, lookup.tuples, kTaskBytes / 16, [&](int64_t begin, int64_t end) {
    std::array<int64_t, 512> unused;
    bool inside = true;
    for (int64_t first = begin; first < end; first += std::ssize(unused)) {
      inside &= resolve_offsets(lookup, index, first, std::min(std::ssize(unused), end - first),
                                unused.data());
    }
    return inside;
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
