#pragma once

#include "common/plans/ranking.h"
#include "x86/simd/simd.h"

// The ranking engine serves Sort, TopK, Argmax, Argmin and Unique, and sorts the entries of a
// transposed CsrMatMul. It works on lines, which are the elements along one axis (see Lines). This
// header is its way in and out. stable_sort.h sorts on one thread, long_sort.h sorts one line on
// all threads, and select.h finds the first k of a line without sorting the rest.
//
// None of them knows about dtypes, NaNs or direction. An Ordering maps each element to a key, which
// is an i32 or i64 whose ascending order is the order wanted, so every problem becomes a search for
// the least integers. An item (`Keyed`) is a key with the position that it came from. Keys are
// computed with vectors as a line is read, and most results are decoded from their keys again,
// which saves a random access to the input for each.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Evenly spaced elements of a tensor, seen as the keys of an Ordering.
template <class Key>
class Keys {
 public:
  /// `minima` gives one key for each block of this many elements.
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

  /// Writes the keys of `count` elements from `first` on. It then writes one whole vector of the
  /// greatest key, so that a search for the least needs no special case for the end.
  void read(int64_t first, int64_t count, Key* keys) const;
  /// Cuts those elements into blocks, and writes the least key of each. It pads as `read` does.
  void minima(int64_t first, int64_t count, Key* least) const;

  /// Writes the elements and the positions of `count` items to `values` and `index`, `stride` apart
  /// from `offset` on. `index` may be null. An element is read from the input only if its key
  /// stands for several, as those of the zeros and the NaNs of a float do.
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
