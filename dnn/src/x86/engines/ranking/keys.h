#pragma once

#include "common/plans/ranking.h"
#include "x86/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Evenly spaced elements of a tensor, seen as the keys of an Ordering.
template <class Key>
class Keys {
 public:
  /// The elements that one of `minima` stands for.
  static constexpr int64_t kBlock = 128;

  Keys(const void* data, int64_t stride, DType dtype, KeyOrder direction)
      : data_(static_cast<const uint8_t*>(data)),
        stride_(stride),
        size_(size_of(dtype)),
        ordering_(dtype, direction) {}

  /// The same, starting `offset` elements further on in memory.
  Keys shifted(int64_t offset) const {
    Keys keys = *this;
    keys.data_ += offset * size_;
    return keys;
  }

  /// Writes `count` keys from `first` on, and then a vector of the greatest key.
  void read(int64_t first, int64_t count, Key* keys) const;
  /// Writes the least key of each block of those, and then a vector of the greatest key.
  void minima(int64_t first, int64_t count, Key* least) const;

  /// Writes the elements and positions of `count` items, `stride` apart from `offset` on. Most
  /// elements follow from their keys, and need no look-up. `index` may be null.
  void write(const Keyed<Key>* items, int64_t count, void* values, int64_t* index, int64_t offset,
             int64_t stride) const;

 private:
  template <class F>
  void visit(const F& f) const;

  const uint8_t* data_;
  int64_t stride_, size_;
  Ordering<Key> ordering_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
