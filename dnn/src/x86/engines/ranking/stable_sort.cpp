#include "x86/engines/ranking/stable_sort.h"

#include <numeric>

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class Key>
constexpr int64_t kMostToCount = 16 * kLanes<Key>;

/// An item's place is the number of items before it. Counting them is quadratic, but takes a
/// vector of items at a time and has no branches.
template <class Key>
void sort_by_counting(const Keyed<Key>* items, Keyed<Key>* HWY_RESTRICT sorted, int64_t count) {
  constexpr int64_t kStep = kLanes<Key>;
  const Tag<Key> d;
  std::array<Key, kMostToCount<Key> + kStep> keys;
  std::array<Key, kMostToCount<Key>> places;
  for (int64_t i = 0; i < count; ++i) keys[i] = items[i].key;
  hn::StoreU(hn::Set(d, std::numeric_limits<Key>::max()), d, &keys[count]);

  for (int64_t first = 0; first < count; first += kStep) {
    const auto own = hn::LoadU(d, &keys[first]);
    auto place = hn::Set(d, static_cast<Key>(first));
    for (int64_t others = 0; others < count; others += kStep) {
      // A true mask is -1. Earlier items come before unless greater; later ones only if less.
      const auto count_with = [&](const auto& step) {
#pragma GCC unroll 16
        for (int64_t j = 0; j < kStep; ++j) place = step(hn::Set(d, keys[others + j]), j);
      };
      if (others < first) {
        count_with([&](Vec<Key> key, int64_t) {
          return hn::Add(place, hn::VecFromMask(d, hn::Gt(key, own)));
        });
      } else if (others > first) {
        count_with([&](Vec<Key> key, int64_t) {
          return hn::Sub(place, hn::VecFromMask(d, hn::Lt(key, own)));
        });
      } else {
        count_with([&](Vec<Key> key, int64_t j) {
          const auto earlier = hn::AndNot(hn::FirstN(d, j + 1), hn::Eq(key, own));
          return hn::Sub(place, hn::VecFromMask(d, hn::Or(hn::Lt(key, own), earlier)));
        });
      }
    }
    hn::StoreU(place, d, &places[first]);
  }
  for (int64_t i = 0; i < count; ++i) sorted[places[i]] = items[i];
}

/// Some bits of a key's distance from the least key.
template <class Key>
struct Digit {
  using Bits = std::make_unsigned_t<Key>;
  Bits least, mask;
  int shift;

  HWY_INLINE Bits operator()(Key key) const {
    return (static_cast<Bits>(key) - least) >> shift & mask;
  }
};

constexpr int kMostDigitBits = 11;
constexpr int kMostPasses = 3;

/// A radix sort by kPasses digits of `bits` bits, from `lowest` up. Returns where the result is.
template <int kPasses, class Key>
HWY_NOINLINE Keyed<Key>* sort_by_digits(Keyed<Key>* items, Keyed<Key>* spare, int64_t count,
                                        const Digit<Key> lowest, int bits) {
  const auto digit = [&](int pass) {
    return Digit<Key>{lowest.least, lowest.mask, lowest.shift + pass * bits};
  };
  std::array<typename Keyed<Key>::Position, 1 << kMostDigitBits> next[kPasses];
  for (auto& counts : next) std::fill_n(counts.begin(), 1 << bits, 0);
  for (int64_t i = 0; i < count; ++i) {
    const Key key = items[i].key;
    for (int pass = 0; pass < kPasses; ++pass) ++next[pass][digit(pass)(key)];
  }
  for (int pass = 0; pass < kPasses; ++pass, std::swap(items, spare)) {
    auto* const places = next[pass].data();
    std::exclusive_scan(places, places + (1 << bits), places, typename Keyed<Key>::Position{0});
    const Digit<Key> digit_of = digit(pass);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const Keyed<Key> item = items[i];
      spare[places[digit_of(item.key)]++] = item;
    }
  }
  return items;
}

/// Finishes items that are sorted by `high`, by sorting each run that agrees on it, if need be.
template <class Key>
void sort_runs(Keyed<Key>* items, Keyed<Key>* spare, int64_t count, const Digit<Key> high) {
  for (int64_t i = 1; i < count; ++i) {
    if (items[i - 1].key <= items[i].key) continue;
    const auto run = high(items[i].key);
    int64_t first = i - 1;
    while (first > 0 && high(items[first - 1].key) == run) --first;
    while (i + 1 < count && high(items[i + 1].key) == run) ++i;
    if (i - first == 1) {
      std::swap(items[first], items[i]);
    } else {
      sort_stably(items + first, spare, i + 1 - first);
    }
  }
}

}  // namespace

// Only the bits that vary are sorted, and of many only the highest, which tell most keys apart.
template <class Key>
Keyed<Key>* sort_either_way(Keyed<Key>* items, Keyed<Key>* spare, int64_t count) {
  using Bits = std::make_unsigned_t<Key>;
  if (count <= kMostToCount<Key>) {
    sort_by_counting(items, spare, count);
    return spare;
  }
  Key least = items[0].key;
  Key greatest = least;
  for (int64_t i = 0; i < count; ++i) {
    least = std::min(least, items[i].key);
    greatest = std::max(greatest, items[i].key);
  }
  const auto varying = static_cast<int>(std::bit_width(static_cast<Bits>(greatest) - least));
  if (varying == 0) return items;

  const int widest = count < 1024 ? 8 : kMostDigitBits;
  const int passes = std::min(kMostPasses, (varying + widest - 1) / widest);
  const int bits = std::min(widest, (varying + passes - 1) / passes);
  const Digit<Key> lowest{static_cast<Bits>(least), (Bits{1} << bits) - 1,
                          std::max(varying - passes * bits, 0)};
  const auto sort = passes == 1   ? sort_by_digits<1, Key>
                    : passes == 2 ? sort_by_digits<2, Key>
                                  : sort_by_digits<3, Key>;
  Keyed<Key>* const sorted = sort(items, spare, count, lowest, bits);
  if (lowest.shift > 0) {
    sort_runs(sorted, sorted == items ? spare : items, count,
              {lowest.least, ~Bits{0}, lowest.shift});
  }
  return sorted;
}

template Keyed<int32_t>* sort_either_way(Keyed<int32_t>*, Keyed<int32_t>*, int64_t);
template Keyed<int64_t>* sort_either_way(Keyed<int64_t>*, Keyed<int64_t>*, int64_t);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
