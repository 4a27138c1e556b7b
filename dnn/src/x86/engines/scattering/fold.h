#pragma once

#include <span>

#include "common/plans/scattering.h"
#include "x86/simd/simd.h"

// The inner loop of the scatters (see scattering.h). It is the only piece of them that is compiled
// for each dtype and reduction; the rest deals in byte offsets. It is given a whole list of updates
// at once, so it can prefetch the rows of later ones while it applies the earlier.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Folds rows of a source into rows of a table: table row = reduction(table row, source row).
class UpdateFold {
 public:
  /// An entry describes one update in one word. Its high bits are the byte offset of a row of the
  /// table, and its low kPositionBits are the position, which is the number of a row of the source.
  static constexpr int kPositionBits = 16;
  static constexpr int64_t entry(int64_t offset, int64_t position, int bits = kPositionBits) {
    return offset << bits | position;
  }
  static constexpr int64_t offset_of(int64_t entry) { return entry >> kPositionBits; }
  static constexpr int64_t position_of(int64_t entry) { return entry & ((1 << kPositionBits) - 1); }

  /// The memory that entries refer to. Each row has `width` elements.
  struct Rows {
    uint8_t* table;
    int64_t stride;  ///< Between the elements of a row of the table, in elements.
    const uint8_t* source;
    int64_t pitch;  ///< Between the contiguous rows of the source, in bytes.
    int64_t width;
    int position_bits = kPositionBits;
  };

  /// The dtypes are the same, or f32 and a 16-bit float.
  UpdateFold(Reduction reduction, DType table, DType source);

  /// Applies the entries in order.
  void operator()(const Rows& rows, std::span<const int64_t> entries) const {
    if (!entries.empty()) loops_.rows(rows, entries);
  }

  /// Applies updates begin..end-1 of a problem that `picks_nearby`, straight from its index.
  void apply_picks(const Scattering& problem, const ScatterTensors& tensors, int64_t begin,
                   int64_t end) const {
    loops_.picks(problem, tensors, begin, end);
  }

  struct Loops {
    void (*rows)(Rows, std::span<const int64_t>);
    void (*picks)(const Scattering&, const ScatterTensors&, int64_t, int64_t);
  };

 private:
  Loops loops_;
};

/// Fills a table with the identity of the reduction, such as 1 for a product. It does nothing for
/// Reduction::none. The dtype must not be a 16-bit float.
void fill_neutral(Reduction reduction, DType dtype, void* table, int64_t count);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
