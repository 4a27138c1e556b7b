#pragma once

#include "common/dispatch/arena.h"
#include "x86/engines/ranking/keys.h"

// TopK for a k that is small beside the line. It finds the k least items in order, and sorts little
// more than those. keys.h defines lines, keys and items.
//
// Split the keys into groups in any way, take the minimum of each group, and call the k-th least of
// those minima the bound. Then k groups each have a key at or below the bound, so no key above it
// can be among the k least. Minima are cheap to take with vectors, and with about 2k groups few
// keys usually pass the bound. Only those are sorted.
//
// A long line applies the idea twice. One pass reduces each block of 128 elements to its minimum,
// and is the only one that reads the whole line. The method above picks the k blocks with the least
// minima, which must hold the k least items, and only those blocks are read again.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Holds the workspace for lines of one length.
template <class Key>
class Selector {
 public:
  /// Takes scratch memory for `workers` threads.
  Selector(int64_t length, int64_t k, int64_t workers, Arena& arena);

  /// Returns the k least items of a line, sorted, in the scratch memory of `worker`. If `device` is
  /// not null, its threads share the pass that takes the minima of the blocks.
  const Keyed<Key>* first_items(const Keys<Key>& line, int worker, const Device* device) const;

 private:
  int64_t length_, k_;
  // The blocks in a line, or 0 if there are under 2k, and the line is searched directly.
  int64_t blocks_;
  // The elements that each worker has in each of the arrays below.
  int64_t room_;
  Key* keys_;
  Keyed<Key>*items_, *spare_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
