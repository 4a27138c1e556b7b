#pragma once

#include "common/dispatch/arena.h"
#include "common/plans/lines.h"
#include "x86/simd/runs.h"

// The engine of Softmax and CrossEntropy: it measures the exponentials of each line, asks what to
// make of them, and writes that.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

struct LineSummary {
  float largest = std::numeric_limits<float>::lowest();  ///< Finite, even if the line is all -inf.
  double exponentials = 0;                               ///< The sum of exp(x - largest).
  double shifted = 0;                                    ///< The sum of x - largest.
};

/// A line of output is exp(x - largest) * factor - offset, or 0 whatever x is if the factor is. For
/// logarithms it is x - largest - offset. One element may be given outright.
struct LineOutput {
  float factor = 1, offset = 0;
  int64_t special = -1;
  float special_value = 0;
};

struct Exponentiation {
  const Lines& lines;
  const ConstTensorND& src;
  const TensorND* dst;  ///< Null to measure only. It may be `src`.
  bool logarithms;
  bool needs_shifted;  ///< Whether `decide` reads that sum.
  /// It is called once for each line, before that is overwritten, on any thread.
  FunctionRef<LineOutput(int64_t line, const LineSummary&)> decide;
};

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

/// Calls `f(first line, its offset, lines)` for each such tile.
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
