#pragma once

#include "common/plans/strided.h"
#include "x86/simd/moves.h"
#include "x86/simd/runs.h"

// Unfold, Fold and PadBackward write a contiguous output as a matrix, one tile at a time. A tile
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

/// Prefetches what a later tile will need, in order and a little at a time. The passes over a tile
/// jump about too much for the hardware to do so.
class Lookahead {
 public:
  explicit Lookahead(const void* base, int64_t byte_offset = 0)
      : base_(base), offset_(byte_offset) {}

  /// `bytes` is at most a cache line.
  HWY_INLINE void advance(int64_t bytes) { prefetch_to_second_level(base_, offset_ += bytes); }

 private:
  const void* base_;
  int64_t offset_;
};

/// The bytes that a place covers in a run of T.
template <class T>
HWY_INLINE int64_t bytes_at(Whole /*at*/) {
  return kLanes<Wide<T>> * sizeof(T);
}
template <class T>
HWY_INLINE int64_t bytes_at(Part at) {
  return at.count * sizeof(T);
}

/// Adds a vector of terms to their sums. A Part adds zeros to the rest of its vector of sums.
template <class T, class At>
HWY_INLINE void add_terms(const T* terms, At at, Wide<T>* sums, Lookahead& ahead) {
  ahead.advance(bytes_at<T>(at));
  store(sums, Whole{at.i}, load(sums, Whole{at.i}) + load(terms, at));
}

/// Rounds rows of sums, which are `pitch` apart, into a tile. It may read the rest of a vector.
template <class T>
void store_sums(const Wide<T>* sums, int64_t pitch, int64_t rows, int64_t columns, Sink<T> tile) {
  if (pitch == columns) columns *= std::exchange(rows, 1);
  // The lines at the ends of a row cannot be streamed, and hold up those that are.
  tile.streams &= columns * sizeof(T) >= 32 * kLine;
  for (int64_t row = 0; row < rows; ++row, sums += pitch, tile = tile + columns) {
    if (tile.streams) {
      tile.for_lanes(columns, [&](auto at) { tile.put(at, load(sums, Whole{at.i})); });
      continue;
    }
    for_lanes<Wide<T>>(columns, [&](auto at) {
      prefetch_to_second_level(tile.data + at.i, kRowTileBytes);
      store(tile.data, at, load(sums, Whole{at.i}));
    });
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
