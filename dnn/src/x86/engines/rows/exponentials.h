#pragma once

#include "common/dispatch/arena.h"
#include "common/plans/lines.h"
#include "x86/simd/runs.h"

// The engine behind Softmax and CrossEntropy. For each line, which is the elements along the axis
// (see Lines), it finds the largest element and the sum of exp(x - largest). It passes those to the
// operator, which answers with a factor and an offset, and then it writes the line of output.
//
// Each of those three steps needs the whole of the one before, and each is limited by something
// else: the first by reading, the second by arithmetic and the third by writing. So when lines are
// contiguous rows, one loop works on three rows at once. It takes the maximum of row i + 1, the
// exponentials of row i, and writes row i - 1, and the memory traffic hides behind the arithmetic.
// The exponentials wait in a buffer of one row, so each is computed once. A task is some whole
// rows.
//
// Along any other axis, lines lie side by side like the columns of a matrix. A task then takes
// tiles of neighbouring lines, with a line in each vector lane, and goes down them once for each
// step.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// What the engine has found out about one line.
struct LineSummary {
  float largest = std::numeric_limits<float>::lowest();  ///< Finite, even if the line is all -inf.
  double exponentials = 0;                               ///< The sum of exp(x - largest).
  double shifted = 0;                                    ///< The sum of x - largest.
};

/// The operator's answer. Each output is exp(x - largest) * factor - offset, with x - largest in
/// place of the exponential if the job has `logarithms`. A factor of 0 gives 0, even for a NaN. If
/// `special` is not negative, the output at that position is `special_value` instead: CrossEntropy
/// uses this for the label.
struct LineOutput {
  float factor = 1, offset = 0;
  int64_t special = -1;
  float special_value = 0;
};

/// A job for the engine, on contiguous tensors.
struct Exponentiation {
  const Lines& lines;
  const ConstTensorND& src;
  const TensorND* dst;  ///< Null to measure only. It may be `src`.
  bool logarithms;
  /// Whether `decide` reads LineSummary::shifted.
  bool needs_shifted;
  /// It is called once for each line, on any thread, before any of that line's output is written.
  FunctionRef<LineOutput(int64_t line, const LineSummary&)> decide;
};

/// Holds the workers' buffers, and runs jobs.
class Exponentiator {
 public:
  Exponentiator(const Lines& lines, const Device& device, Arena& arena);

  void run(const Exponentiation& job) const;

 private:
  const Device& device_;
  float* terms_;  // A row for each worker.
};

/// Lines that lie side by side are taken this many at a time.
inline constexpr int64_t kColumnTile = 256;

/// Calls `f(first line, offset of its first element, number of lines)` for each tile, in parallel.
void for_each_column_tile(const Device& device, const Lines& lines,
                          FunctionRef<void(int64_t, int64_t, int64_t)> f);

/// The sum down each of `count` columns of `term(row, at)`, in two levels to bound the rounding.
template <class Term>
HWY_INLINE void sum_columns(int64_t rows, int64_t count, float* sums, const Term& term) {
  constexpr int64_t kBand = 8;
  constexpr int64_t kGroup = 256;
  std::fill_n(sums, count, 0);
  for (int64_t group = 0; group < rows; group += kGroup) {
    std::array<float, kColumnTile> partial{};
    const int64_t group_end = std::min(rows, group + kGroup);
    for (int64_t band = group; band < group_end; band += kBand) {
      for_lanes(count, [&](auto at) {
        Floats sum{};
        for (int64_t row = band; row < std::min(group_end, band + kBand); ++row)
          sum = sum + term(row, at);
        store(partial.data(), at, load(partial.data(), at) + sum);
      });
    }
    for (int64_t i = 0; i < count; ++i) sums[i] += partial[i];
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
