#pragma once

#include "common/dispatch/arena.h"
#include "x86/engines/ranking/keys.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Finds the first k items of a line, in order, and sorts little more than those.
///
/// Split keys into groups in any way: the k-th least of the groups' minima has at least k keys at
/// or below it, so all above it can go. For a long line the groups are first its blocks, which one
/// pass reduces to their minima at the speed of memory. Only k of them are read again.
template <class Key>
class Selector {
 public:
  /// Takes room for `workers` threads.
  Selector(int64_t length, int64_t k, int64_t workers, Arena& arena);

  /// With a device, it reads the line on all threads.
  const Keyed<Key>* first_items(const Keys<Key>& line, int worker, const Device* device) const;

 private:
  int64_t length_, k_;
  int64_t blocks_;  // 0 if there are too few to pay.
  int64_t room_;    // For each worker, in each array.
  Key* keys_;
  Keyed<Key>*items_, *spare_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
