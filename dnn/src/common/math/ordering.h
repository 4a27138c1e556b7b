#pragma once

#include <limits>

#include "common/math/arithmetic.h"

namespace tenon::detail {

/// The signed integer that holds the keys of elements of type T.
template <class T>
using KeyFor = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

/// Calls `f(T{})` with the signed integer of a dtype's size.
template <class F>
decltype(auto) visit_signed(DType dtype, F&& f) {
  return visit_size(size_of(dtype), [&]<class U>(U) { return f(std::make_signed_t<U>{}); });
}

/// Calls `f(Key{})` with the key type of a dtype.
template <class F>
decltype(auto) visit_key(DType dtype, F&& f) {
  return size_of(dtype) == 8 ? f(int64_t{}) : f(int32_t{});
}

/// What comes first.
enum class KeyOrder : uint8_t {
  ascending,
  descending,
  nan_then_ascending,
};

/// Maps elements, read as signed integers of their size, to keys whose ascending order is the one
/// wanted. So selection kernels compare integers only, and are instantiated by size. A key fits a
/// signed integer of the element's size.
///
/// A float's key is its magnitude with its sign, which merges the zeros. Magnitudes from `ceiling`
/// up share one key: those are the NaNs, or the true bytes of a boolean.
template <class Key>
struct Ordering {
  Key magnitude = 0;  ///< The bits that hold it.
  Key ceiling = 0;    ///< 0 for integers, which are their own keys.
  Key beyond = 0;     ///< The key of what reaches the ceiling.
  Key flip = 0;       ///< XORed into every key.

  Ordering(DType dtype, KeyOrder direction)
      : magnitude(static_cast<Key>(nonzero_bits(dtype))),
        ceiling(static_cast<Key>(ceiling_of(dtype))),
        beyond(direction == KeyOrder::nan_then_ascending && is_float(dtype) ? -ceiling : ceiling),
        flip((direction == KeyOrder::descending ? -1 : 0) ^ (dtype == DType::u8 ? -128 : 0)) {}

  TENON_HOST_DEVICE Key key(Key element) const {
    if (ceiling == 0) return element ^ flip;
    const Key size = element & magnitude;
    return (size >= ceiling ? beyond : element < 0 ? -size : size) ^ flip;
  }

  /// Whether only one bit pattern has this key, so that `element` can tell it.
  TENON_HOST_DEVICE bool is_unambiguous(Key key) const {
    return ceiling == 0 || (key != flip && (key ^ flip) != beyond);
  }

  TENON_HOST_DEVICE Key element(Key key) const {
    key ^= flip;
    return ceiling != 0 && key < 0 ? -key | ~magnitude : key;
  }

 private:
  static constexpr int64_t ceiling_of(DType dtype) {
    switch (dtype) {
      case DType::boolean: return 1;
      case DType::f16: return 0x7c01;
      case DType::bf16: return 0x7f81;
      case DType::f32: return 0x7f800001;
      case DType::f64: return 0x7ff0000000000001;
      case DType::u8:
      case DType::i8:
      case DType::i16:
      case DType::i32:
      case DType::i64: break;
    }
    return 0;
  }
};

/// A key with the position of its element. Ties go to the lower position.
template <class Key>
struct alignas(2 * sizeof(Key)) Keyed {
  using Position = std::make_unsigned_t<Key>;

  Position position;
  Key key;

  /// After every real one.
  TENON_HOST_DEVICE static constexpr Keyed last() {
    return {std::numeric_limits<Position>::max(), std::numeric_limits<Key>::max()};
  }

  TENON_HOST_DEVICE bool operator<(const Keyed& other) const {
    if constexpr (sizeof(Key) == 4) {
      return (int64_t{key} << 32 | position) < (int64_t{other.key} << 32 | other.position);
    } else {
      return key < other.key || (key == other.key && position < other.position);
    }
  }
};

}  // namespace tenon::detail
