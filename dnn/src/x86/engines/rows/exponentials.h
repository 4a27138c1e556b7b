#pragma once

#include "common/dispatch/arena.h"
#include "common/plans/lines.h"
#include "x86/simd/turning.h"

// The engine behind Softmax and CrossEntropy. For each line, which is the elements along the axis
// (see Lines), it finds the largest element and the sum of exp(x - largest). It passes those to the
// operator, which answers with a factor and an offset, and then it writes the line of output. The
// exponentials wait in the cache between the last two steps, so each is computed once.
//
// Lines go through the three steps in batches, and the operator answers for a whole batch with
// vectors. If lines are contiguous rows, a batch is a block of them, and the next block is
// prefetched behind the arithmetic (see simd/pacing.h). Along any other axis, lines lie side by
// side like the columns of a matrix, and a batch is a tile of neighbours with a line in each vector
// lane. Very short rows are turned into such columns (see simd/turning.h).

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Lines that lie side by side are taken at most this many at a time.
inline constexpr int64_t kColumnTile = 256;

/// Some consecutive lines. Each array has an entry for each line, and room for whole vectors.
template <class W>
struct LineBatch {
  using Each = std::array<W, kColumnTile>;

  int64_t first, count;

  // What the engine has found out.
  Each largest;       ///< Finite, even if the line is all -inf.
  Each exponentials;  ///< The sum of exp(x - largest).
  Each shifted;       ///< The sum of x - largest, if the job `needs_shifted`.

  /// The operator's answer. Each output is exp(x - largest) * factor - offset, with x - largest in
  /// place of the exponential if the job has `logarithms`. A factor of 0 gives 0, even for a NaN.
  Each factor, offset;
  /// If the job `has_specials`, and `special` is not negative, the output at that position is
  /// `special_value` instead. CrossEntropy uses this for the label.
  std::array<int64_t, kColumnTile> special;
  Each special_value;
};

/// A job for the engine, on dense tensors whose elements are computed as W.
template <class W>
struct Exponentiation {
  const Lines& lines;
  const ConstTensorND& src;
  const TensorND* dst;  ///< Null to measure only. It may be `src`.
  bool logarithms = false, needs_shifted = false, has_specials = false;
  /// It is called once for each batch, on any thread, before any of the batch's output is written.
  FunctionRef<void(LineBatch<W>&)> decide;
};

/// Holds the workers' buffers, and runs jobs.
class Exponentiator {
 public:
  Exponentiator(const Lines& lines, DType dtype, const Device& device, Arena& arena);

  template <class W>
  void run(const Exponentiation<W>& job) const;

 private:
  const Device& device_;
  // Each worker has room for `room_` exponentials in `terms_`.
  int64_t room_;
  std::byte* terms_;
};

/// How many lines that lie side by side make a tile. It is fewer for long lines, so that a tile
/// stays in the cache.
int64_t column_tile_width(const Lines& lines);

/// Calls `f(worker, first line, offset of its first element, number of lines)` for each tile, in
/// parallel.
void for_each_column_tile(const Device& device, const Lines& lines,
                          FunctionRef<void(int, int64_t, int64_t, int64_t)> f);

/// The sum down each of `count` columns of `term(row, at)`, in three levels to bound the rounding.
template <class W, class Term>
HWY_INLINE void sum_columns(int64_t rows, int64_t count, W* sums, const Term& term) {
  constexpr int64_t kBand = 8;
  constexpr int64_t kGroup = 256;
  std::array<W, kColumnTile> partial;
  for (int64_t group = 0; group < rows; group += kGroup) {
    W* const into = group == 0 ? sums : partial.data();
    const int64_t group_end = std::min(rows, group + kGroup);
    for (int64_t band = group; band < group_end; band += kBand) {
      for_lanes<W>(count, [&](auto at) {
        Lanes<W> sum{};
        for (int64_t row = band; row < std::min(group_end, band + kBand); ++row)
          sum = sum + term(row, at);
        store(into, Whole{at.i}, band == group ? sum : load(into, Whole{at.i}) + sum);
      });
    }
    for (int64_t i = 0; i < count && group > 0; ++i) sums[i] += partial[i];
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
