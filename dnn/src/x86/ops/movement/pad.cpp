#include "common/ops/movement/pad.h"

#include <functional>
#include <numeric>
#include <span>

#include "common/plans/index_rule.h"
#include "x86/ops/movement/row_tiles.h"

// Both directions go by tiles of rows (see row_tiles.h). The outer axes only decide which rows of
// the input a tile is made of, so those are listed first. Every row then has the same few
// stretches: the left edge, the middle and the right edge. Each stretch is done for all rows in one
// tight loop, whose method was chosen outside it, so even rows of a few elements take only a few
// cycles.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kPadRows = 256;  ///< The most in a tile.

/// A row of the input, and the row of a tile that it goes to.
template <class From, class To>
struct RowPair {
  const From* from;
  To* to;
};

/// The extents of all axes but the last, either of src or of dst.
Shape outer_shape(const PadPlan& plan, int64_t PadAxis::*extent) {
  Shape shape;
  for (int axis = 0; axis + 1 < plan.rank; ++axis) shape.push_back(plan.axes[axis].*extent);
  return shape;
}

int64_t product_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

/// Calls `f(position, stretch)` for the stretches that make up positions begin..end-1.
template <class F>
HWY_INLINE void for_each_stretch(const PadAxis& axis, int64_t begin, int64_t end, const F& f) {
  while (begin < end) {
    PadAxis::Stretch stretch = axis.stretch_at(begin);
    stretch.count = std::min(stretch.count, end - begin);
    f(begin, stretch);
    begin += stretch.count;
  }
}

/// Copies `count` elements of each row, from offset `from` to offset `to`. That is done in pieces
/// of kPiece elements, of which the last steps back to fit.
template <class U, int64_t kPiece = kLanes<U>>
void copy_columns(std::span<const RowPair<U, U>> rows, int64_t from, int64_t to, int64_t count) {
  if constexpr (kPiece > 1) {
    if (count < kPiece) return copy_columns<U, kPiece / 2>(rows, from, to, count);
  }
  const hn::CappedTag<U, kPiece> d;
  for (const RowPair<U, U> row : rows) {
    const auto move = [&](int64_t i) {
      hn::StoreU(hn::LoadU(d, row.from + from + i), d, row.to + to + i);
    };
    if constexpr (kPiece > 1) move(0);
    for (int64_t i = kPiece; kPiece == kLanes<U> && i < count - kPiece; i += kPiece) move(i);
    move(count - kPiece);
  }
}

template <class U>
void fill_rows(U value, int64_t rows, int64_t columns, U* dst, int64_t pitch) {
  copy_matrix<U>({&value, 0, 0}, rows, columns, {dst, pitch, 1});
}

/// Tiles are of dst, and their columns are positions of the last axis.
template <class U>
class Padder {
 public:
  Padder(const PadPlan& plan, const U* src)
      : plan_(plan),
        src_(src),
        shape_(outer_shape(plan, &PadAxis::padded)),
        tiles_(product_of(shape_), plan.last().padded, kCapacity / plan.inner,
               std::min(kCapacity / (plan.last().padded * plan.inner), kPadRows)) {}

  void run(const Device& device, const TensorND& dst) const {
    const int64_t across = tiles_.across();
    const int64_t count = tiles_.down() * across;
    const int64_t cost = tiles_.height * (2 * tiles_.width * plan_.inner * sizeof(U) + kLine);
    parallel_for(device, count, even_chunk(device, count, cost), [&](int64_t begin, int64_t end) {
      const RowTile first = tiles_.at(begin / across, begin % across);
      TileWriter<U> writer(dst, (first.row * tiles_.columns + first.column) * plan_.inner);
      for (int64_t i = begin; i < end; ++i) {
        const RowTile tile = tiles_.at(i / across, i % across);
        write(tile, writer.tile());
        writer.commit(tile.size() * plan_.inner);
      }
    });
  }

 private:
  using Rows = std::span<const RowPair<U, U>>;
  static constexpr int64_t kCapacity = kRowTileBytes / sizeof(U);

  /// The row of src under the first position of the last outer axis, or kNone.
  int64_t first_source_row(const Dims& at) const {
    int64_t row = 0;
    for (int axis = 0; axis + 1 < at.size(); ++axis) {
      const int64_t source = plan_.axes[axis].source(at[axis]);
      if (source == PadAxis::kNone) return source;
      row = (row + source) * plan_.axes[axis + 1].extent;
    }
    return row;
  }

  /// Lists the rows of a tile that come from src, and counts them.
  int64_t list_rows(const RowTile& tile, U* dst, RowPair<U, U>* list) const {
    const PadAxis axis = plan_.axes[plan_.rank - 2];
    const int64_t src_pitch = plan_.last().extent * plan_.inner;
    const int64_t pitch = tile.columns * plan_.inner;
    int64_t count = 0;
    Dims at = unravel(tile.row, shape_);
    for (int64_t left = tile.rows; left > 0; step_coordinates(at, shape_)) {
      const int64_t first = first_source_row(at);
      const int64_t end = std::min(at.back() + left, axis.padded);
      for (int64_t position = at.back(); position < end; ++position, dst += pitch) {
        const int64_t source = axis.source(position);
        if (first != PadAxis::kNone && source != PadAxis::kNone)
          list[count++] = {src_ + (first + source) * src_pitch, dst};
      }
      left -= end - at.back();
      at.back() = end - 1;
    }
    return count;
  }

  HWY_NOINLINE void write(const RowTile& tile, U* dst) const {
    std::array<RowPair<U, U>, kPadRows> list;
    const Rows rows(list.data(), list_rows(tile, dst, list.data()));
    const auto constant = static_cast<U>(plan_.constant);
    const int64_t pitch = tile.columns * plan_.inner;
    const bool is_filled = std::ssize(rows) < tile.rows;
    if (is_filled) fill_rows(constant, 1, tile.rows * pitch, dst, 0);
    for_each_stretch(plan_.last(), tile.column, tile.column + tile.columns,
                     [&](int64_t position, const PadAxis::Stretch& stretch) {
                       const int64_t to = (position - tile.column) * plan_.inner;
                       if (stretch.source != PadAxis::kNone) return copy(rows, stretch, to);
                       if (!is_filled)
                         fill_rows(constant, tile.rows, stretch.count, dst + to, pitch);
                     });
  }

  void copy(Rows rows, const PadAxis::Stretch& stretch, int64_t to) const {
    const int64_t inner = plan_.inner;
    const auto [count, source, step] = stretch;
    if (step == 1) return copy_columns(rows, source * inner, to, count * inner);
    if (inner > 1 || count < std::min<int64_t>(std::ssize(rows), 8)) {
      for (int64_t i = 0; i < count; ++i)
        copy_columns(rows, (source + i * step) * inner, to + i * inner, inner);
      return;
    }
    for (const RowPair<U, U> row : rows)
      copy_matrix<U>({row.from + source, 0, step}, 1, count, {row.to + to, 0, 1});
  }

  const PadPlan& plan_;
  const U* src_;
  Shape shape_;
  RowTiles tiles_;
};

void pad_by_tiles(const Device& device, const PadPlan& plan, const ConstTensorND& src,
                  const TensorND& dst) {
  if (dst.layout.empty()) return;
  visit_size(size_of(plan.dtype),
             [&]<class U>(U) { Padder<U>(plan, src.as<U>()).run(device, dst); });
}

/// Tiles are of grad_src. Their sums start at zero, and each row gets all the rows that copy it.
template <class T>
class Unpadder {
 public:
  Unpadder(const PadPlan& plan, const T* grad_dst)
      : plan_(plan),
        grad_dst_(grad_dst),
        shape_(outer_shape(plan, &PadAxis::extent)),
        tiles_(product_of(shape_), plan.last().extent, kCapacity / plan.inner,
               kCapacity / pitch_for(plan.last().extent)) {}

  void run(const Device& device, const TensorND& grad_src) const {
    const int64_t across = tiles_.across();
    const int64_t count = tiles_.down() * across;
    const Sink<T> dst = sink_of<T>(grad_src);
    const int64_t chunk =
        even_chunk(device, count, 4 * tiles_.height * pitch_for(tiles_.width) * sizeof(W));
    parallel_for(device, count, chunk, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const RowTile tile = tiles_.at(i / across, i % across);
        write(tile, dst + (tile.row * tiles_.columns + tile.column) * plan_.inner);
      }
      if (dst.streams) hwy::FlushStream();
    });
  }

 private:
  using W = Wide<T>;
  using Rows = std::span<const RowPair<T, W>>;
  static constexpr int64_t kCapacity = kRowTileBytes / sizeof(W);

  /// Rows of sums are whole vectors, so that no store has to be forwarded to the next row's load.
  int64_t pitch_for(int64_t columns) const {
    return ceil_div(columns * plan_.inner, kLanes<W>) * kLanes<W>;
  }

  /// Calls `f(row of grad_dst)` with the first position of the last outer axis, for each copy of
  /// the coordinates on the axes before that one.
  void for_each_outer_copy(const Dims& at, FunctionRef<void(int64_t)> f, int axis = 0,
                           int64_t row = 0) const {
    if (axis + 1 == at.size()) return f(row);
    for (auto copies = plan_.axes[axis].copies_of(at[axis]); copies.any(); copies.advance())
      for_each_outer_copy(at, f, axis + 1, (row + copies.position) * plan_.axes[axis + 1].padded);
  }

  HWY_NOINLINE void write(const RowTile& tile, Sink<T> dst) const {
    alignas(kLine) std::array<W, kCapacity + kLanes<W>> sums;
    const int64_t pitch = pitch_for(tile.columns);
    std::fill_n(sums.data(), tile.rows * pitch + kLanes<W>, 0);

    std::array<RowPair<T, W>, kPadRows> list;
    size_t listed = 0;
    const PadAxis axis = plan_.axes[plan_.rank - 2];
    const int64_t grad_pitch = plan_.last().padded * plan_.inner;
    Dims at = unravel(tile.row, shape_);
    for (int64_t done = 0; done < tile.rows; step_coordinates(at, shape_)) {
      const int64_t rows = std::min(tile.rows - done, axis.extent - at.back());
      for_each_outer_copy(at, [&](int64_t first) {
        for (int64_t i = 0; i < rows; ++i) {
          for (auto copies = axis.copies_of(at.back() + i); copies.any(); copies.advance()) {
            if (listed == list.size()) add_rows(tile, {list.data(), std::exchange(listed, 0)});
            list[listed++] = {grad_dst_ + (first + copies.position) * grad_pitch,
                              &sums[(done + i) * pitch]};
          }
        }
      });
      done += rows;
      at.back() += rows - 1;
    }
    add_rows(tile, {list.data(), listed});
    store_sums(sums.data(), pitch, tile.rows, tile.columns * plan_.inner, dst);
  }

  HWY_NOINLINE void add_rows(const RowTile& tile, Rows rows) const {
    const PadAxis& axis = plan_.last();
    const auto add_part_in_tile = [&](int64_t position, const PadAxis::Stretch& stretch) {
      // The elements of the tile are at these distances along the stretch.
      const int64_t column = stretch.source - tile.column;
      int64_t begin = stretch.step > 0 ? -column : column - tile.columns + 1;
      int64_t end = begin + tile.columns;
      if (stretch.step == 0) begin = 0, end = is_inside(column, tile.columns) ? stretch.count : 0;
      begin = std::max<int64_t>(begin, 0);
      end = std::min(end, stretch.count);
      if (begin < end)
        add(rows, position + begin, {end - begin, column + begin * stretch.step, stretch.step});
    };
    // The middle reads most of each row, in the order that the prefetcher follows, so it goes
    // first.
    const int64_t middle = std::max<int64_t>(axis.before, 0);
    for_each_stretch(axis, middle, axis.padded, add_part_in_tile);
    for_each_stretch(axis, 0, middle, add_part_in_tile);
  }

  /// The stretch's source is a column of the tile.
  void add(Rows rows, int64_t position, const PadAxis::Stretch& stretch) const {
    const int64_t inner = plan_.inner;
    const int64_t run = stretch.step == 1 ? stretch.count : 1;
    for (int64_t i = 0; i < stretch.count; i += run) {
      const int64_t from = (position + i) * inner;
      const int64_t to = (stretch.source + i * stretch.step) * inner;
      if (run * inner == 1) {
        for (const RowPair<T, W> row : rows) row.to[to] += widen(row.from[from]);
      } else {
        for (const RowPair<T, W> row : rows) add_run(row.from + from, run * inner, row.to + to);
      }
    }
  }

  const PadPlan& plan_;
  const T* grad_dst_;
  Shape shape_;
  RowTiles tiles_;
};

void pad(const Call<Pad>& call) {
  pad_by_tiles(call.device, call.problem.plan, call.in.src, call.out.dst);
}

void pad_backward(const Call<PadBackward>& call) {
  const PadPlan& plan = call.problem.plan;
  if (call.problem.only_moves)
    return pad_by_tiles(call.device, plan, call.in.grad_dst, call.out.grad_src);
  visit_float(plan.dtype, [&]<class T>(T) {
    Unpadder<T>(plan, call.in.grad_dst.as<T>()).run(call.device, call.out.grad_src);
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Pad> kernel_table<Pad, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Pad> kTable[] = {
      {.name = "x86.stretches", .packing = kPadPacking, .run = x86::simd::pad}};
  return kTable;
}

template <>
KernelTable<PadBackward> kernel_table<PadBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<PadBackward> kTable[] = {
      {.name = "x86.stretches", .packing = kPadPacking, .run = x86::simd::pad_backward}};
  return kTable;
}

}  // namespace tenon::detail
