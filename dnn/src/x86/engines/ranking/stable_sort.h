#pragma once

#include "common/math/ordering.h"
#include "x86/simd/simd.h"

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
