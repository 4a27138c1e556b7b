#pragma once

#include <span>

#include "common/dispatch/arena.h"
#include "x86/engines/ranking/keys.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Writes the items of `count` keys from `first` on.
template <class Key>
void read_items(const Keys<Key>& keys, int64_t first, int64_t count, Keyed<Key>* items);

/// Sorts one line stably on all threads, with one trip through memory.
///
/// A sample of the keys cuts their range into buckets that fit a core's cache. The items are dealt
/// into those in order, and then each is sorted by itself. Equal keys share a bucket.
template <class Key>
class LongSort {
 public:
  /// Takes the sorted items of a bucket, which are those from `first` on. Many threads call it.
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
  int64_t shares_;      // Of the input, for threads to deal.
  int64_t near_items_;  // The spare room of each thread.
  Keyed<Key>* items_;
  Keyed<Key>* near_spare_;
  Keyed<Key>* far_spare_;  // For buckets that turn out larger.
  int64_t* places_;        // For each share and bucket.
  int64_t* starts_;
  uint16_t* bucket_of_bin_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
