#pragma once

#include "x86/simd/simd.h"

// Copies of small matrices, with vectors whatever their strides. They only move bits, so U is the
// unsigned integer of an element's size. None reads or writes outside the elements that it is
// given.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The same memory as unsigned integers.
template <class W>
auto* as_bits(W* elements) {
  using U = hwy::UnsignedFromSize<sizeof(W)>;
  return reinterpret_cast<std::conditional_t<std::is_const_v<W>, const U, U>*>(elements);
}

/// A matrix whose rows are `pitch` elements apart, and whose columns are `step` apart.
template <class U>
struct Grid {
  U* data;
  int64_t pitch, step;

  HWY_INLINE U* row(int64_t i) const { return data + i * pitch; }
};

/// Picks a method by the strides: rows may be contiguous, broadcast, transposed or spread out.
/// `stream` allows streaming stores, after which the caller must call hwy::FlushStream.
template <class U>
void copy_matrix(Grid<const U> src, int64_t rows, int64_t columns, Grid<U> dst,
                 bool stream = false);

/// dst[c * dst_pitch + r] = src[r * src_pitch + c].
template <class U>
void transpose(const U* src, int64_t src_pitch, int64_t rows, int64_t columns, U* dst,
               int64_t dst_pitch);

/// The same for elements of any type.
template <class W>
void transpose_words(const W* src, int64_t src_pitch, int64_t rows, int64_t columns, W* dst,
                     int64_t dst_pitch) {
  transpose(as_bits(src), src_pitch, rows, columns, as_bits(dst), dst_pitch);
}

/// A memcpy that streams its whole cache lines, if told to and there are enough.
void copy_bytes(const void* src, int64_t bytes, void* dst, bool stream);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
