#pragma once

#include <span>

#include "common/dispatch/arena.h"
#include "x86/engines/ranking/keys.h"

// A stable sort of one long line on all threads. keys.h defines lines, keys and items.
//
// Each pass of a radix sort over such a line would go out to memory and back. This sort distributes
// the items only once, into buckets that are meant to fit a core's cache, and does the rest there.
// A sample of the keys cuts their range into buckets of about equal population. Each thread counts
// how many keys of its share of the line fall into each bucket, running sums of the counts give
// each share its own place in each bucket, and the threads then deal their items into those places.
// Last, each bucket is sorted by one thread, as in stable_sort.h.
//
// Buckets are ranges of keys, so nothing has to be merged. The sort is stable because equal keys
// share a bucket, and reach it in their original order.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Writes the items of `count` keys from `first` on.
template <class Key>
void read_items(const Keys<Key>& keys, int64_t first, int64_t count, Keyed<Key>* items);

/// Holds the workspace of the sort, and runs it.
template <class Key>
class LongSort {
 public:
  /// Receives the sorted items of one bucket, while they are in the cache. `first` is the place of
  /// the first of them in the whole sorted line. Many threads call it, in any order.
  using Emit = FunctionRef<void(int64_t first, std::span<const Keyed<Key>> items)>;

  /// For up to `size` keys.
  LongSort(int64_t size, const Device& device, Arena& arena);

  void run(const Keys<Key>& keys, int64_t count, Emit emit) const;
  /// Returns all the items, which stay in the workspace.
  std::span<const Keyed<Key>> sorted(const Keys<Key>& keys, int64_t count) const;

 private:
  class Splitters;

  void deal(const Keys<Key>& keys, int64_t count, int64_t buckets) const;

  const Device& device_;
  // How many stretches the line is cut into, for threads to deal.
  int64_t shares_;
  // Sorting a bucket needs a spare array of its size. A bucket of up to `near_items_` uses its
  // worker's stretch of `near_spare_`, which stays in the cache. A larger one uses `far_spare_`.
  int64_t near_items_;
  Keyed<Key>* items_;
  Keyed<Key>* near_spare_;
  Keyed<Key>* far_spare_;
  // For each share and bucket, first the count of its items and then where in `items_` they go.
  int64_t* places_;
  int64_t* starts_;
  uint16_t* bucket_of_bin_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
