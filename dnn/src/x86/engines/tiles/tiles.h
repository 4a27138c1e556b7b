#pragma once

#include "common/plans/matrix.h"
#include "x86/simd/casts.h"

// Products of f32 matrices that lie in the cache, and the way into and out of it.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// A tile of sums fills most of the registers: this many rows, by a panel of columns.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kPanel = (kIsa == Isa::avx512 ? 4 : 2) * kLanes<float>;

/// The left factor, whose elements are broadcast one at a time, and so may have any strides.
struct Factors {
  const float* data;
  int64_t row_stride, depth_stride;

  HWY_INLINE Factors from(int64_t row, int64_t step = 0) const {
    return {data + row * row_stride + step * depth_stride, row_stride, depth_stride};
  }
};

/// Contiguous rows, which can be read and written up to the end of a panel.
struct Rows {
  float* data;
  int64_t pitch;
  int64_t panel_stride = kPanel;  ///< Anything else, and each panel is a matrix of its own.

  HWY_INLINE float* row(int64_t i) const { return data + i * pitch; }
  HWY_INLINE Rows from(int64_t i, int64_t column = 0) const { return {row(i) + column, pitch}; }
  HWY_INLINE Factors factors() const { return {data, pitch, 1}; }
  HWY_INLINE Factors transposed() const { return {data, 1, pitch}; }
};

/// A pitch for Rows. An odd number of cache lines spreads a column over the whole cache.
inline int64_t pitch_for(int64_t columns) {
  return (ceil_div(std::min(columns, INT64_MAX / kLine), kPanel) * kPanel + 15) / 16 * 16 | 16;
}

struct Extents {
  int64_t rows, depth, columns;
};

enum class Onto : uint8_t { zeros, sums };

/// c = a b, or c + a b. It computes whole panels.
void multiply(Factors a, Rows b, Rows c, Extents extents, Onto onto);

/// The same for any left factor, by way of `staged`, which has room for `staging_for(depth)`.
void multiply(const ConstMatrix& a, float* staged, Rows b, Rows c, Extents extents, Onto onto);

inline constexpr int64_t kStagedRows = 8 * kTileRows;
inline int64_t staging_for(int64_t depth) { return pitch_for(depth) * pitch_for(kStagedRows); }

/// The same where row i of the left factor is, end to end, the `extents.depth` elements at
/// `runs[tap * extents.rows + i] + offset` for each tap. The rows are a multiple of kTileRows.
void multiply(const float* const* runs, int64_t taps, int64_t offset, Rows b, Rows c,
              Extents extents, Onto onto);

/// The most columns of a right factor that are packed at once.
inline constexpr int64_t kWidest = 192;

/// Widens a matrix into panels that each have a pitch of kPanel, and pads the last with zeros.
void pack_panels(const ConstMatrix& src, int64_t depth, int64_t columns, Rows packed);

/// Equal shares of an extent, of at most `most`, in multiples of `unit`.
inline int64_t share_of(int64_t extent, int64_t most, int64_t unit) {
  return extent == 0 ? unit : ceil_div(ceil_div(extent, ceil_div(extent, most)), unit) * unit;
}

/// Widens a matrix into `dst`, and leaves the rest of each panel as it is.
void load_matrix(const ConstMatrix& src, int64_t rows, int64_t columns, Rows dst);
void store_matrix(Rows src, int64_t rows, int64_t columns, const Matrix& dst);

template <class Void>
HWY_INLINE BasicRun<Void> row_of(const BasicMatrix<Void>& matrix, int64_t row) {
  return BasicRun<Void>{matrix.array.data, matrix.array.dtype, matrix.column_stride}.at(
      matrix.offset(row, 0));
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
