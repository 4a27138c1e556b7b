#pragma once

#include "common/plans/matrix.h"
#include "x86/simd/casts.h"

// The core of our own matrix products, convolutions and attention: c = a b for matrices that lie in
// the cache, in f32 or f64 (W), with the routines that bring matrices into that form and write them
// back.
//
// A product is fast when it does many multiply-adds for each load. So c is computed a tile at a
// time, and a tile stays in registers for the whole depth, which is the axis that is summed over. A
// tile has six rows, and is one panel wide: two vectors, or four with AVX-512. Each step along the
// depth loads one row of a panel of b, broadcasts six elements of a, and multiplies each with each.
// That makes 12 multiply-adds for 8 loads, or 24 for 10, and the sums take 12 of the 16 vector
// registers, or 24 of the 32.
//
// Since a is read an element at a time, it may have any strides. b and c are accessed in whole
// panels, so their rows are padded. b may also be packed, which stores it panel after panel, so
// that the inner loop reads consecutive addresses. A strip is the tiles of the same six rows. It is
// computed from left to right, so those rows of a stay in the first-level cache.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The rows of a tile, and its columns. A panel is that many neighbouring columns of a matrix.
inline constexpr int64_t kTileRows = 6;
template <class W>
inline constexpr int64_t kPanel = (kIsa == Isa::avx512 ? 4 : 2) * kLanes<W>;

/// The left factor, whose elements are broadcast one at a time, and so may have any strides.
template <class W>
struct Factors {
  const W* data;
  int64_t row_stride, depth_stride;

  HWY_INLINE Factors<W> from(int64_t row, int64_t step = 0) const {
    return {data + row * row_stride + step * depth_stride, row_stride, depth_stride};
  }
};

/// A matrix whose rows start `pitch` elements apart. Its memory can be read and written up to
/// the end of the last panel, even past the last column.
template <class W>
struct Rows {
  W* data;
  int64_t pitch;
  /// The distance from one panel to the next. By default they adjoin, so a row is contiguous. In a
  /// packed matrix the pitch is kPanel and each panel is a matrix of its own; `from` is not for
  /// those.
  int64_t panel_stride = kPanel<W>;

  HWY_INLINE W* row(int64_t i) const { return data + i * pitch; }
  HWY_INLINE Rows<W> from(int64_t i, int64_t column = 0) const { return {row(i) + column, pitch}; }
  HWY_INLINE Factors<W> factors() const { return {data, pitch, 1}; }
  HWY_INLINE Factors<W> transposed() const { return {data, 1, pitch}; }
};

/// A pitch for Rows that covers whole panels, and is an odd number of cache lines. With a power of
/// two, the elements of a column would compete for a few sets of the cache.
template <class W>
int64_t pitch_for(int64_t columns) {
  constexpr int64_t kPerLine = kLine / sizeof(W);
  return (ceil_div(ceil_div(std::min(columns, INT64_MAX / kLine), kPanel<W>) * kPanel<W>,
                   kPerLine) |
          1) *
         kPerLine;
}

/// The size of a product: a is [rows, depth], b is [depth, columns] and c is [rows, columns].
struct Extents {
  int64_t rows, depth, columns;
};

/// Whether a product overwrites c, or is added to the sums that c holds.
enum class Onto : uint8_t { zeros, sums };

/// c = a b, or c + a b. It computes whole vectors, so it may go past the last column.
template <class W>
void multiply(Factors<W> a, Rows<W> b, Rows<W> c, Extents extents, Onto onto);

/// The same for a left factor of any float dtype and strides. Unless its rows are contiguous W,
/// it is copied, kStagedRows at a time, into `staged`, which must hold `staging_for(depth)`
/// numbers.
template <class W>
void multiply(const ConstMatrix& a, W* staged, Rows<W> b, Rows<W> c, Extents extents, Onto onto);

inline constexpr int64_t kStagedRows = 8 * kTileRows;
template <class W>
int64_t staging_for(int64_t depth) {
  return pitch_for<W>(depth) * pitch_for<W>(kStagedRows);
}

/// The same for a convolution, whose left factor is given by pointers. Row i is made of `taps`
/// pieces of `extents.depth` elements, and piece t is at `runs[t * extents.rows + i] + offset`. b
/// is packed, with `taps * extents.depth` rows. `extents.rows` must be a multiple of kTileRows, and
/// it computes whole panels.
template <class W>
void multiply(const W* const* runs, int64_t taps, int64_t offset, Rows<W> b, Rows<W> c,
              Extents extents, Onto onto);

/// The most columns of a right factor that are packed at once.
inline constexpr int64_t kWidest = 384;

/// Casts a matrix of at most kWidest columns to W, and packs it. The last panel is padded with
/// zeros.
template <class W>
void pack_panels(const ConstMatrix& src, int64_t depth, int64_t columns, Rows<W> packed);

/// The size of block that cuts `extent` evenly into the fewest blocks of at most `most`, rounded up
/// to a multiple of `unit`. Even blocks avoid a sliver at the end.
inline int64_t share_of(int64_t extent, int64_t most, int64_t unit) {
  return extent == 0 ? unit : ceil_div(ceil_div(extent, ceil_div(extent, most)), unit) * unit;
}

/// Casts a matrix to W in `dst`, and leaves the rest of the last panel as it is.
template <class W>
void load_matrix(const ConstMatrix& src, int64_t rows, int64_t columns, Rows<W> dst);
template <class W>
void store_matrix(Rows<W> src, int64_t rows, int64_t columns, const Matrix& dst);

template <class Void>
HWY_INLINE BasicRun<Void> row_of(const BasicMatrix<Void>& matrix, int64_t row) {
  return BasicRun<Void>{matrix.array.data, matrix.array.dtype, matrix.column_stride}.at(
      matrix.offset(row, 0));
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
