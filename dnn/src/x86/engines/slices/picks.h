#pragma once

#include "x86/engines/slices/offsets.h"

// The loop for a gather or a scatter of single elements from a window of the table that fits the
// cache, as along the last axis. There are no misses to hide, so listing the offsets first (see
// offsets.h) would only add work. This checks each index and uses it at once.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline bool picks_nearby(const Lookup& lookup) {
  constexpr int64_t kMostBytes = 1 << 20;
  if (lookup.slice.size != 1 || lookup.rule.arity != 1 || lookup.rule.extent(0) == 0) return false;
  return (lookup.rule.extent(0) - 1) * std::abs(lookup.strides[0]) * lookup.element_size <
         kMostBytes;
}

/// For each of picks begin..end-1, calls `inside(pick, its element of the table)` or, if its index
/// is out of range, `outside(pick)`.
template <class T, class Index, class Inside, class Outside>
HWY_INLINE void for_each_pick(const Lookup& lookup, T* table, const Index* index, int64_t begin,
                              int64_t end, const Inside& inside, const Outside& outside) {
  const int64_t extent = lookup.rule.extent(0);
  const int64_t wrap = lookup.rule.bounds == Bounds::wrap ? extent : 0;
  const int64_t period = lookup.tuples;
  const Sweep sweep(lookup, table);
  const int64_t longest = sweep.applies() ? 256 : INT64_MAX;
  const auto walk = [&](auto stride, auto step) {
    Cursor bases(lookup.bases, begin);
    for (int64_t first = begin, tuple = begin % period, swept = begin; first < end;) {
      const int64_t count = std::min({end - first, bases.run(), period - tuple, longest});
      if (first >= swept) sweep.ahead_of(std::exchange(swept, first + 256), 256);
      T* const row = table + bases.offset();
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) {
        int64_t at = index[tuple + i];
        if (HWY_UNLIKELY(!is_inside(at, extent)) && (at >= 0 || !is_inside(at += wrap, extent))) {
          outside(first + i);
        } else {
          inside(first + i, row[at * stride + i * step]);
        }
      }
      first += count;
      tuple = tuple + count == period ? 0 : tuple + count;
      bases.advance(count);
    }
  };
  if (lookup.strides[0] == 1 && lookup.bases.inner_stride() == 0)
    return walk(std::integral_constant<int64_t, 1>(), std::integral_constant<int64_t, 0>());
  walk(lookup.strides[0], lookup.bases.inner_stride());
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
