#pragma once

#include <algorithm>

#include "common/math/arithmetic.h"

// How the tuned kernels of quantization cut their work.
//
// A group is the elements that share a scale. Finding the group of each element would cost more
// than quantizing it. So a dense tensor is cut into patches, in which the groups repeat from one
// step to the next. A kernel looks up the scale of each column of a patch once, and keeps it in the
// cache or in a register while it walks down the steps. The gradients are summed by column in the
// same way. One loop then serves a scale for the tensor, for any axis and for blocks.

namespace tenon::detail {

/// Where the groups of a dense tensor lie in memory. The tensor is a stack of sheets, each a
/// matrix. A band is some neighbouring rows of a sheet, and a group is a run of neighbouring
/// columns in a band. The last band of a sheet and the last run of a row may be short. Groups are
/// numbered in the order of memory.
struct ScaleGroups {
  int64_t sheets = 0, rows = 1, width = 1;
  int64_t band = 1, run = 1;
};

/// The steps of a patch start `pitch` apart, from `first` on. Each has `columns` elements, or those
/// that are left before `end`.
struct ScalePatch {
  int64_t first, end, pitch;
  int columns;
  /// Column j belongs to the group `group + j % period / run`.
  int64_t group;
  int period, run;
  /// The patches that share a group each have their own part of its sums.
  int64_t part;

  TENON_HOST_DEVICE int groups() const { return (period + run - 1) / run; }
};

class ScalePatches {
 public:
  static constexpr int kColumns = 1024;

  /// For patches of up to `steps` steps.
  ScalePatches(const ScaleGroups& groups, int64_t steps)
      : groups_(groups),
        bands_(ceil_div(groups.rows, groups.band)),
        groups_in_row_(ceil_div(groups.width, groups.run)) {
    if (has_long_runs()) {
      piece_ = steps * kColumns;
      pieces_ = ceil_div(groups.run, piece_);
    } else if (groups.width > kColumns) {
      groups_in_patch_ = aligned(kColumns / groups.run);
      rows_in_patch_ = steps;
    } else {
      groups_in_patch_ = groups_in_row_;
      rows_in_step_ = std::min(aligned(kColumns / groups.width), groups.band);
      rows_in_patch_ = steps * rows_in_step_;
    }
    across_ = ceil_div(groups_in_row_, groups_in_patch_);
    down_ = ceil_div(groups.band, rows_in_patch_);
  }

  TENON_HOST_DEVICE int64_t count() const {
    return groups_.sheets * bands_ * down_ * across_ * pieces_;
  }
  /// The patches that each group has.
  TENON_HOST_DEVICE int64_t parts() const { return groups_.sheets == 0 ? 0 : down_ * pieces_; }

  /// A patch in a short band or run may be empty.
  TENON_HOST_DEVICE ScalePatch operator[](int64_t number) const {
    const auto [sheets, rows, width, band, run] = groups_;
    const int64_t piece = split(number, pieces_);
    const int64_t first_group = split(number, across_) * groups_in_patch_;
    const int64_t down = split(number, down_);
    const int64_t group = number * groups_in_row_ + first_group;
    const int64_t band_top = split(number, bands_) * band;
    const int64_t sheet_top = number * rows;

    const int64_t top = band_top + down * rows_in_patch_;
    const int64_t bottom = std::min(std::min(top + rows_in_patch_, band_top + band), rows);
    const int64_t left = first_group * run + piece * piece_;
    const int64_t right = std::min((first_group + groups_in_patch_) * run, width);
    const int64_t first = (sheet_top + top) * width + left;
    const int64_t end = bottom > top ? (sheet_top + bottom - 1) * width + right : first;
    const int64_t part = down * pieces_ + piece;
    if (has_long_runs()) {
      const int64_t last = std::min(end, first + piece_);
      return {first, last, kColumns, kColumns, group, kColumns, kColumns, part};
    }
    const auto period = static_cast<int>(right - left);
    const int columns = static_cast<int>(rows_in_step_) * period;
    return {first, end, rows_in_step_ * width, columns, group, period, static_cast<int>(run), part};
  }

 private:
  /// A long run is cut into pieces, and each piece is folded into the steps of a patch.
  TENON_HOST_DEVICE bool has_long_runs() const { return groups_.run > kColumns; }

  /// A multiple of 16 where it can be, so that steps start on whole vectors.
  static int64_t aligned(int64_t count) { return count < 16 ? count : count / 16 * 16; }

  /// Returns n % divisor, and leaves the quotient in n. Most divisors are 1.
  TENON_HOST_DEVICE static int64_t split(int64_t& n, int64_t divisor) {
    if (divisor == 1) return 0;
    const int64_t remainder = n % divisor;
    n /= divisor;
    return remainder;
  }

  ScaleGroups groups_;
  int64_t bands_, groups_in_row_;
  int64_t groups_in_patch_ = 1, rows_in_step_ = 1, rows_in_patch_ = 1;
  int64_t piece_ = 0, pieces_ = 1;  // The length of a long run's pieces, and their number.
  int64_t across_, down_;           // The patches of a band, pieces aside.
};

}  // namespace tenon::detail
