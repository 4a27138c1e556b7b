#pragma once

#include "common/plans/strided.h"
#include "x86/simd/moves.h"
#include "x86/simd/runs.h"

// Pad, Unfold and their gradients write a contiguous output as a matrix, one tile at a time. A tile
// is some whole rows, or a piece of one long row, so it is contiguous too. It fits the first-level
// cache, and can therefore be put together in several simple passes at little cost. The tiles do
// not depend on the number of threads, so neither does the order of any sum.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline constexpr int64_t kRowTileBytes = 16 << 10;

struct RowTile {
  int64_t row, rows, column, columns;

  int64_t size() const { return rows * columns; }
};

/// The tiles of a matrix that is not empty.
struct RowTiles {
  int64_t rows, columns, height, width;

  /// A tile is at most `longest` wide, and has at most `most_rows`.
  RowTiles(int64_t its_rows, int64_t its_columns, int64_t longest, int64_t most_rows)
      : rows(its_rows),
        columns(its_columns),
        height(columns > longest ? 1 : std::clamp<int64_t>(most_rows, 1, rows)),
        width(std::min(columns, longest)) {}

  int64_t down() const { return ceil_div(rows, height); }
  int64_t across() const { return ceil_div(columns, width); }

  HWY_INLINE RowTile at(int64_t i, int64_t j) const {
    return {i * height, std::min(height, rows - i * height), j * width,
            std::min(width, columns - j * width)};
  }
};

/// Moves on to the next coordinates, in row-major order.
HWY_INLINE void step_coordinates(Dims& at, const Shape& shape) {
  for (int axis = at.size() - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
}

/// Writes one tile after another. Where it streams, they are put together in a buffer, and
/// otherwise in their places.
template <class U>
class TileWriter {
 public:
  /// Into a tensor, from element `first` on.
  TileWriter(const TensorND& dst, int64_t first)
      : writer_(dst, first), next_(dst.as<U>() + first), streams_(should_stream(dst)) {}

  HWY_INLINE U* tile() { return streams_ ? buffer_.data() : next_; }

  HWY_INLINE void commit(int64_t size) {
    if (streams_) writer_.append(buffer_.data(), size * int64_t{sizeof(U)});
    next_ += size;
  }

 private:
  Writer writer_;
  alignas(kLine) std::array<U, kRowTileBytes / sizeof(U)> buffer_;
  U* next_;
  bool streams_;
};

/// sums[i] += terms[i]. It adds zeros to the rest of the last vector of sums, which must exist.
template <class T>
HWY_INLINE void add_run(const T* terms, int64_t count, Wide<T>* sums) {
  for_lanes<Wide<T>>(
      count, [&](auto at) { store(sums, Whole{at.i}, load(sums, Whole{at.i}) + load(terms, at)); });
}

/// Rounds rows of sums, which are `pitch` apart, into a tile. It may read the rest of a vector.
template <class T>
void store_sums(const Wide<T>* sums, int64_t pitch, int64_t rows, int64_t columns, Sink<T> tile) {
  if (pitch == columns) columns *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row, sums += pitch, tile = tile + columns) {
    const auto put = [&](auto at) { tile.put(at, load(sums, Whole{at.i})); };
    tile.streams ? tile.for_lanes(columns, put) : for_lanes<Wide<T>>(columns, put);
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
