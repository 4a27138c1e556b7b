#pragma once

#include "common/math/ordering.h"
#include "x86/simd/simd.h"

// A stable sort of items, which are integer keys with positions (see keys.h), on one thread and for
// data that fits the cache.
//
// It is a radix sort from the lowest digit up, and its cost is the number of passes. So it first
// finds the least and the greatest key, and sorts only the bits in which a key's distance from the
// least can vary. It makes at most three passes, with digits of up to 11 bits. If more bits than
// that vary, the passes take the highest, which tell most keys apart, and the few stretches that
// agree on those and are out of order are then sorted again.
//
// For up to 16 vectors' worth of items, clearing the counters would cost more than the sort. There
// each item's place is found by counting the items that belong before it, with vector comparisons.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Sorts items by key alone, stably, on one thread. `spare` has room for as many. Returns
/// whichever of the two holds the result.
template <class Key>
Keyed<Key>* sort_either_way(Keyed<Key>* items, Keyed<Key>* spare, int64_t count);

/// The same, with the result in `items`.
template <class Key>
void sort_stably(Keyed<Key>* items, Keyed<Key>* spare, int64_t count) {
  if (sort_either_way(items, spare, count) != items) std::copy_n(spare, count, items);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
