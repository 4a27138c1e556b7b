#pragma once

#include "cuda/device/primitives.cuh"

// Tests elements for being non-zero, 16 bytes at a time, and gives one bit for each. Elements are
// read as unsigned integers T of their size, so dtypes of one size share the code. An element is
// non-zero if it has any of `bits` set. For a float, `bits` leaves out the sign, so that -0 counts
// as zero.

namespace tenon::detail::cuda {

/// The elements of type T in one 16-byte load.
template <class T>
inline constexpr int kPerVector = 16 / sizeof(T);

/// The top bit of each byte that is not zero. Adding 0x7f carries any lower bit into it.
__device__ inline unsigned nonzero_bytes(unsigned word) {
  return (((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) & 0x80808080;
}

/// Bit i says whether element i of `vector` has any of `bits` set.
template <class T>
__device__ unsigned nonzero_flags(uint4 vector, T bits) {
  const unsigned words[4] = {vector.x, vector.y, vector.z, vector.w};
  unsigned flags = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const unsigned word = words[i];
    if constexpr (sizeof(T) == 1) {
      // The multiplication moves the top bits 7, 15, 23 and 31 to 28..31, with no two partial
      // products on one bit.
      flags |= nonzero_bytes(word) * 0x00204081 >> 28 << (4 * i);
    } else if constexpr (sizeof(T) == 2) {
      flags |= (((word & bits) != 0 ? 1U : 0U) | ((word >> 16 & bits) != 0 ? 2U : 0U)) << (2 * i);
    } else {
      const auto part = static_cast<unsigned>(bits >> (sizeof(T) == 8 ? 32 * (i % 2) : 0));
      flags |= ((word & part) != 0 ? 1U : 0U) << (4 * i / sizeof(T));
    }
  }
  return flags;
}

/// The same for the aligned vector that starts at src[first], of which only the elements in
/// 0..size-1 exist. The others count as zero and are not read.
template <class T>
__device__ unsigned nonzero_flags_at(const T* src, int64_t first, int64_t size, T bits) {
  if (first >= size) return 0;
  if (first >= 0 && size - first >= kPerVector<T>) {
    return nonzero_flags(__ldcs(reinterpret_cast<const uint4*>(src + first)), bits);
  }
  unsigned flags = 0;
#pragma unroll 1
  for (int i = 0; i < kPerVector<T>; ++i) {
    if (first + i >= 0 && first + i < size && (src[first + i] & bits) != 0) flags |= 1U << i;
  }
  return flags;
}

/// How many elements of its 16-byte vector lie before `src`.
template <class T>
TENON_HOST_DEVICE int elements_past_alignment(const T* src) {
  return static_cast<int>(address_of(src) % 16 / sizeof(T));
}

}  // namespace tenon::detail::cuda
