#include "common/ops/movement/pad.h"

#include <functional>
#include <numeric>
#include <span>

#include "common/plans/index_rule.h"
#include "x86/ops/movement/row_tiles.h"

// The outer axes only decide which row of src a row of dst is made of. Every row then has the same
// few stretches: the left edge, the middle and the right edge. Long rows are written stretch by
// stretch. For short ones that would cost more than the copying, so the stretches are first turned
// into a list of single moves, which is replayed for each row.
//
// The gradient goes by tiles (see row_tiles.h). It lists the rows of grad_dst that belong to a
// tile, and then adds each stretch of all those rows in one tight loop.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The extents of all axes but the last, either of src or of dst.
Shape outer_shape(const PadPlan& plan, int64_t PadAxis::*extent) {
  Shape shape;
  for (int axis = 0; axis + 1 < plan.rank; ++axis) shape.push_back(plan.axes[axis].*extent);
  return shape;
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

/// Goes through the rows of dst in order, and finds the row of src that each is made of.
template <class U>
class SourceRows {
 public:
  SourceRows(const PadPlan& plan, const U* src, int64_t first)
      : plan_(plan),
        src_(src),
        shape_(outer_shape(plan, &PadAxis::padded)),
        at_(unravel(first, shape_)) {}

  /// Calls `f(row of src, or null for the constant)` for the next `count`.
  template <class F>
  HWY_INLINE void take(int64_t count, const F& f) {
    const PadAxis& axis = plan_.axes[plan_.rank - 2];
    const int64_t pitch = plan_.last().extent * plan_.inner;
    while (count > 0) {
      const U* const plane = this->plane();
      const int64_t end = std::min(at_.back() + count, axis.padded);
      for (int64_t position = at_.back(); position < end; ++position) {
        const int64_t source = axis.source(position);
        f(plane == nullptr || source == PadAxis::kNone ? nullptr : plane + source * pitch);
      }
      count -= end - at_.back();
      at_.back() = end - 1;
      step_coordinates(at_, shape_);
    }
  }

 private:
  /// The part of src that all but the last two axes select, or null.
  HWY_INLINE const U* plane() const {
    int64_t row = 0;
    for (int axis = 0; axis + 1 < at_.size(); ++axis) {
      const int64_t source = plan_.axes[axis].source(at_[axis]);
      if (source == PadAxis::kNone) return nullptr;
      row = (row + source) * plan_.axes[axis + 1].extent;
    }
    return src_ + row * plan_.last().extent * plan_.inner;
  }

  const PadPlan& plan_;
  const U* src_;
  Shape shape_;
  Dims at_;
};

/// Writes a stretch of a row of src.
template <class U>
void write_stretch(const U* row, const PadAxis::Stretch& stretch, int64_t inner, Writer& writer) {
  constexpr int64_t kSize = sizeof(U);
  const auto [count, source, step] = stretch;
  if (step == 1) return writer.append(row + source * inner, count * inner * kSize);
  if (step == 0 && inner == 1) return writer.fill(row[source], count);
  if (inner * kSize > kLine) {
    for (int64_t i = 0; i < count; ++i)
      writer.append(row + (source + i * step) * inner, inner * kSize);
    return;
  }
  constexpr int64_t kBatch = Writer::kCapacity / kLine;
  for (int64_t done = 0; done < count; done += kBatch) {
    const int64_t n = std::min(kBatch, count - done);
    copy_matrix<U>({row + (source + done * step) * inner, step * inner, 1}, n, inner,
                   {writer.next<U>(), inner, 1});
    writer.commit(n * inner * kSize);
  }
}

/// A task is a range of positions, which may start and end within rows.
template <class U>
void pad_long_rows(const Device& device, const PadPlan& plan, const U* src, const TensorND& dst) {
  const int64_t length = plan.last().padded;
  const int64_t positions = dst.layout.numel() / plan.inner;
  const auto constant = static_cast<U>(plan.constant);
  const int64_t chunk = even_chunk(device, positions, 2 * plan.inner * sizeof(U));
  parallel_for(device, positions, chunk, [&](int64_t begin, int64_t end) {
    Writer writer(dst, begin * plan.inner);
    int64_t row_start = begin / length * length;
    SourceRows<U>(plan, src, begin / length)
        .take(ceil_div(end - row_start, length), [&](const U* row) {
          const int64_t first = std::max<int64_t>(begin - row_start, 0);
          const int64_t last = std::min(end - row_start, length);
          row_start += length;
          if (row == nullptr) return writer.fill(constant, (last - first) * plan.inner);
          for_each_stretch(plan.last(), first, last, [&](int64_t, const PadAxis::Stretch& stretch) {
            stretch.source == PadAxis::kNone ? writer.fill(constant, stretch.count)
                                             : write_stretch(row, stretch, plan.inner, writer);
          });
        });
  });
}

/// The moves that make up a short row. Each is of one element or of one piece, which is the widest
/// vector that the middle of the row fills.
class RowMoves {
 public:
  struct Move {
    uint16_t from, to;
  };

  /// The most bytes in a row of src or of dst.
  static constexpr int64_t kLongest = Writer::kCapacity / 2;

  /// Whether the rows are short, and have a middle.
  static bool suits(const PadPlan& plan) {
    const PadAxis& axis = plan.last();
    return axis.extent > 0 &&
           std::max(axis.extent, axis.padded) * plan.inner * size_of(plan.dtype) <= kLongest;
  }

  RowMoves(const PadPlan& plan, int64_t lanes) : length(plan.last().padded * plan.inner) {
    const PadAxis& axis = plan.last();
    const int64_t middle =
        axis.padded - std::max<int64_t>(axis.before, 0) - std::max<int64_t>(axis.after(), 0);
    piece = std::min<int64_t>(std::bit_floor<uint64_t>(middle * plan.inner), lanes);
    for_each_stretch(axis, 0, axis.padded, [&](int64_t position, const PadAxis::Stretch& stretch) {
      if (stretch.source == PadAxis::kNone) return add_fill(position, stretch.count);
      const int64_t run = stretch.step == 1 ? stretch.count : 1;
      for (int64_t i = 0; i < stretch.count; i += run) {
        add_copy((stretch.source + i * stretch.step) * plan.inner, (position + i) * plan.inner,
                 run * plan.inner);
      }
    });
  }

  /// Fills may overshoot within the row, and so go first.
  std::span<const Move> fills() const { return {moves_.data(), fills_}; }
  std::span<const Move> pieces() const { return {moves_.data() + fills_, pieces_}; }
  std::span<const Move> elements() const { return {moves_.end() - elements_, moves_.end()}; }

  int64_t length, piece;

 private:
  static Move move(int64_t from, int64_t to) {
    return {static_cast<uint16_t>(from), static_cast<uint16_t>(to)};
  }

  void add_fill(int64_t to, int64_t count) {
    for (int64_t i = 0; i < count; i += piece) {
      moves_[fills_ + pieces_] = move(0, std::min(to + i, length - piece));
      std::swap(moves_[fills_ + pieces_], moves_[fills_]);
      ++fills_;
    }
  }

  /// The last piece steps back to fit.
  void add_copy(int64_t from, int64_t to, int64_t count) {
    if (count < piece) {
      for (int64_t i = 0; i < count; ++i)
        moves_[moves_.size() - ++elements_] = move(from + i, to + i);
      return;
    }
    for (int64_t i = 0; i < count; i += piece) {
      const int64_t start = std::min(i, count - piece);
      moves_[fills_ + pieces_++] = move(from + start, to + start);
    }
  }

  std::array<Move, kLongest> moves_;  // There are no more moves than elements.
  size_t fills_ = 0, pieces_ = 0, elements_ = 0;
};

/// Writes the next `count` rows.
template <class U, int64_t kPiece = kLanes<U>>
HWY_NOINLINE void replay_moves(const RowMoves& moves, U constant, SourceRows<U>& rows,
                               int64_t count, U* dst) {
  if constexpr (kPiece > 1) {
    if (moves.piece < kPiece) return replay_moves<U, kPiece / 2>(moves, constant, rows, count, dst);
  }
  const hn::CappedTag<U, kPiece> d;
  const auto constants = hn::Set(d, constant);
  const std::span fills = moves.fills(), pieces = moves.pieces(), elements = moves.elements();
  const int64_t length = moves.length;
  rows.take(count, [&](const U* row) {
    U* const to = std::exchange(dst, dst + length);
    if (row == nullptr) {
      for (int64_t i = 0; i < length; i += kPiece)
        hn::StoreU(constants, d, to + std::min(i, length - kPiece));
      return;
    }
    for (const RowMoves::Move move : fills) hn::StoreU(constants, d, to + move.to);
    for (const RowMoves::Move move : pieces) {
      if constexpr (kPiece * sizeof(U) >= 32) prefetch_ahead(row + move.from, 1);
      hn::StoreU(hn::LoadU(d, row + move.from), d, to + move.to);
    }
    for (const RowMoves::Move move : elements) to[move.to] = row[move.from];
  });
}

template <class U>
void pad_short_rows(const Device& device, const PadPlan& plan, const U* src, const TensorND& dst) {
  const RowMoves moves(plan, kLanes<U>);
  const auto constant = static_cast<U>(plan.constant);
  const int64_t count = dst.layout.numel() / moves.length;
  const int64_t bytes = moves.length * sizeof(U);
  parallel_for(device, count, even_chunk(device, count, 2 * bytes + 2 * kLine),
               [&](int64_t begin, int64_t end) {
                 SourceRows<U> rows(plan, src, begin);
                 if (!should_stream(dst))
                   return replay_moves(moves, constant, rows, end - begin,
                                       dst.as<U>() + begin * moves.length);
                 Writer writer(dst, begin * moves.length);
                 const int64_t batch = RowMoves::kLongest / bytes;
                 for (int64_t row = begin; row < end; row += batch) {
                   const int64_t n = std::min(batch, end - row);
                   replay_moves(moves, constant, rows, n, writer.next<U>());
                   writer.commit(n * bytes);
                 }
               });
}

void pad_rows(const Device& device, const PadPlan& plan, const ConstTensorND& src,
              const TensorND& dst) {
  if (dst.layout.empty()) return;
  visit_size(size_of(plan.dtype), [&]<class U>(U) {
    RowMoves::suits(plan) ? pad_short_rows(device, plan, src.as<U>(), dst)
                          : pad_long_rows(device, plan, src.as<U>(), dst);
  });
}

/// Tiles are of grad_src. Their sums start at zero, and each row gets all the rows that copy it.
template <class T>
class Unpadder {
 public:
  Unpadder(const PadPlan& plan, const T* grad_dst)
      : plan_(plan),
        grad_dst_(grad_dst),
        shape_(outer_shape(plan, &PadAxis::extent)),
        tiles_(std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies<>()),
               plan.last().extent, kCapacity / plan.inner,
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
  /// A row of grad_dst, and the row of sums that it is added to.
  struct RowPair {
    const T* from;
    W* to;
  };
  using Rows = std::span<const RowPair>;
  static constexpr int64_t kCapacity = kRowTileBytes / sizeof(W);
  static constexpr size_t kRowsAtOnce = 256;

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
    if constexpr (std::is_same_v<T, W>) {
      // With whole vectors at each position nothing overshoots, so the sums can be made in place.
      if (plan_.inner % kLanes<W> == 0 && !dst.streams) return sum(tile, dst.data, pitch);
    }
    std::fill_n(&sums[tile.rows * pitch], kLanes<W>, 0);
    sum(tile, sums.data(), pitch);
    store_sums(sums.data(), pitch, tile.rows, tile.columns * plan_.inner, dst);
  }

  void sum(const RowTile& tile, W* sums, int64_t pitch) const {
    std::fill_n(sums, tile.rows * pitch, 0);

    std::array<RowPair, kRowsAtOnce> list;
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
        for (const RowPair row : rows) row.to[to] += widen(row.from[from]);
      } else {
        for (const RowPair row : rows) {
          Lookahead ahead(row.from + from, kRowTileBytes);
          for_lanes<W>(run * inner,
                       [&](auto at) { add_terms(row.from + from, at, row.to + to, ahead); });
        }
      }
    }
  }

  const PadPlan& plan_;
  const T* grad_dst_;
  Shape shape_;
  RowTiles tiles_;
};

void pad(const Call<Pad>& call) {
  pad_rows(call.device, call.problem.plan, call.in.src, call.out.dst);
}

void pad_backward(const Call<PadBackward>& call) {
  const PadPlan& plan = call.problem.plan;
  if (call.problem.only_moves)
    return pad_rows(call.device, plan, call.in.grad_dst, call.out.grad_src);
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
