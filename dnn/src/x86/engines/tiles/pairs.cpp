#include "x86/engines/tiles/pairs.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kSquareSide = PairSquare::kSide;

Grid<const uint16_t> grid_of(const ConstMatrix& matrix) {
  return {static_cast<const uint16_t*>(row_of(matrix, 0).data), matrix.row_stride,
          matrix.column_stride};
}

/// Fetches a piece of a matrix into the second-level cache, spread over a number of calls.
class PieceFetcher {
 public:
  PieceFetcher() = default;

  template <class Void>
  PieceFetcher(const BasicMatrix<Void>& piece, int64_t rows, int64_t columns, int64_t calls) {
    const bool by_rows = piece.column_stride == 1;
    if (!by_rows && piece.row_stride != 1) return;
    const int64_t size = size_of(piece.array.dtype);
    first_ = row_of(piece, 0).data;
    runs_ = by_rows ? rows : columns;
    if (runs_ > 1) run_pitch_ = size * (by_rows ? piece.row_stride : piece.column_stride);
    run_bytes_ = size * (by_rows ? columns : rows);
    runs_in_call_ = ceil_div(runs_, calls);
  }

  HWY_INLINE void fetch_some() {
    for (const int64_t end = std::min(run_ + runs_in_call_, runs_); run_ < end; ++run_) {
      for (int64_t byte = 0; byte < run_bytes_; byte += kLine)
        prefetch_to_second_level(first_, run_ * run_pitch_ + byte);
    }
  }

 private:
  // The piece is made of runs, which are its contiguous rows or columns.
  const void* first_ = nullptr;
  int64_t run_pitch_ = 0, run_bytes_ = 0, runs_ = 0, runs_in_call_ = 0, run_ = 0;
};

/// Copies the rows of `src` into `strip` as pairs, and fills their last step up with zeros.
void load_strip(const ConstMatrix& src, int64_t rows, int64_t depth, Rows<Pair> strip) {
  const Grid<uint16_t> numbers{reinterpret_cast<uint16_t*>(strip.data), 2 * strip.pitch, 1};
  copy_matrix(grid_of(src), rows, depth, numbers);
  for (int64_t r = 0, end = 2 * pairs_for(depth); r < rows && depth < end; ++r)
    std::fill(numbers.row(r) + depth, numbers.row(r) + end, 0);
}

/// The rows of `src` as pairs, if they can serve as a strip where they lie, or else null. Rows a
/// multiple of 2 KiB apart would compete for a few sets of the cache.
const Pair* as_strip(const ConstMatrix& src, int64_t depth) {
  const void* const first = row_of(src, 0).data;
  const bool fits = src.column_stride == 1 && depth == 2 * pairs_for(depth) &&
                    src.row_stride % 2 == 0 && src.row_stride % 1024 != 0 &&
                    bytes_to_alignment(first, sizeof(Pair)) == 0;
  return fits ? static_cast<const Pair*>(first) : nullptr;
}

/// Packs contiguous rows, by interleaving each even row with the next. `columns` is a multiple of
/// the width of a panel.
HWY_FLATTEN void interleave_rows(Grid<const uint16_t> src, int64_t depth, int64_t columns,
                                 Rows<Pair> packed) {
  const auto ahead = static_cast<int64_t>(uint64_t{16} * src.pitch);
  const auto widened = [=](int64_t row, int64_t column) {
    if (row >= depth) return hn::Zero(Tag<Pair>());
    if (column % kSquareSide == 0) prefetch(src.row(row) + column, ahead);
    return load_widened<Pair>(src.row(row) + column);
  };
  for (int64_t k = 0, pairs = pairs_for(depth); k < pairs; ++k) {
    for (int64_t c = 0; c < columns; c += kLanes<Pair>) {
      hn::StoreU(widened(2 * k, c) | hn::ShiftLeft<16>(widened(2 * k + 1, c)), Tag<Pair>(),
                 packed.row(k) + c / kSquareSide * packed.panel_stride + c % kSquareSide);
    }
  }
}

}  // namespace

void pack_pairs(const ConstMatrix& src, int64_t depth, int64_t columns, Rows<Pair> strip,
                Rows<Pair> packed) {
  const int64_t interleaved = src.column_stride == 1 ? columns - columns % kSquareSide : 0;
  interleave_rows(grid_of(src), depth, interleaved, packed);
  for (int64_t c = interleaved; c < columns; c += kSquareSide) {
    const int64_t count = std::min(kSquareSide, columns - c);
    load_strip(src.from(0, c).transposed(), count, depth, strip);
    transpose(strip.data, strip.pitch, count, pairs_for(depth),
              packed.data + c / kSquareSide * packed.panel_stride, packed.pitch);
  }
}

PairBlocks::PairBlocks(Extents whole)
    : BlockShape(whole, {kSquareSide, 512}, {kSquareSide, kWidest}),
      slice_(pairs_for(share_of(whole.depth, 256, 1))) {}

int64_t PairBlocks::room() const {
  return room_for(height() * pitch_for<float>(width()) + slice_ * width() +
                  kSquareSide * pitch_for<Pair>(slice_));
}

void PairBlocks::run_on(PairUnit unit, const ProductBlock& block, float* room) const {
  const auto [rows, depth, columns] = block.extents;
  const Rows<float> own = sums_in(room);
  const Rows<Pair> packed{as_bits(own.row(height())), kSquareSide, slice_ * kSquareSide};
  const Rows<Pair> strip{packed.data + slice_ * width(), pitch_for<Pair>(slice_)};
  const int64_t panels = ceil_div(columns, kSquareSide);
  if (depth == 0) {
    std::fill(own.data, own.row(rows), 0);
    return finish_block(block, own);
  }
  // Unlike AMX, the vectors touch only the rows that are wanted, so they can work in the tensors.
  const bool is_exact = unit == PairUnit::vectors;
  float* const output = row_of(block.output, 0).as<float>();
  const bool sums_in_output =
      is_exact && output != nullptr && columns % kSquareSide == 0 && !block.has_epilogue();
  const Rows<float> sums = sums_in_output ? Rows<float>{output, block.output.row_stride} : own;
  const OpenPairUnit open(unit);
  for (int64_t step = 0; step < depth; step += 2 * slice_) {
    const int64_t slice = std::min(2 * slice_, depth - step);
    pack_pairs(block.right.from(step), slice, columns, strip, packed);
    const bool is_last = step + slice == depth;
    for (int64_t row = 0; row < rows; row += kSquareSide) {
      const int64_t count = std::min(kSquareSide, rows - row);
      const ConstMatrix piece = block.left.from(row, step);
      const Pair* const direct = is_exact ? as_strip(piece, slice) : nullptr;
      if (direct == nullptr) load_strip(piece, count, slice, strip);
      PieceFetcher next_strip, results;
      if (is_last && !sums_in_output) results = {block.output.from(row), count, columns, panels};
      if (const int64_t more = std::min(kSquareSide, rows - row - count); more > 0) {
        next_strip = {block.left.from(row + count, step), more, slice, panels};
        if (sums_in_output) results = {block.output.from(row + count), more, columns, panels};
      }
      for (int64_t panel = 0; panel < panels; ++panel) {
        next_strip.fetch_some();
        results.fetch_some();
        open.multiply({.left = direct != nullptr ? direct : strip.data,
                       .right = packed.data + panel * packed.panel_stride,
                       .sums = sums.row(row) + panel * kSquareSide,
                       .left_pitch = direct != nullptr ? piece.row_stride / 2 : strip.pitch,
                       .sums_pitch = sums.pitch,
                       .depth = pairs_for(slice),
                       .rows = count,
                       .adds = step > 0});
      }
      // A strip is written out as soon as it is complete, while its sums are still at hand.
      if (is_last && !sums_in_output) finish_block(block.part(row, count), sums.from(row));
    }
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
