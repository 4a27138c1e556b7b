#pragma once

#include "common/dispatch/arena.h"
#include "common/ops/recurrent/timeline.h"
#include "x86/engines/tiles/tiles.h"

// The product that each step of a recurrent layer takes: a row for each sequence, times weight_hh.
// The left factor is the hidden state, or in the gradient it is the gradients of the gates.
//
// The weights are the same at every step, so they are packed once. They are cut into parts, each
// for a few dozen neighbouring hidden units. A part has all the gates of its units side by side, so
// its cells can run on its sums while those are still in the cache, without waiting for any other
// part. Every sum is taken in one fixed order, however the rows and the parts are shared out.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

enum class StepMethod : uint8_t {
  thin,   ///< The loops of thin.h read the weights where they lie, which suits very few steps.
  tiles,  ///< Packed in f32 or f64, for the loops of tiles.h.
  pairs,  ///< Packed in bf16, for AVX512-BF16.
  amx,    ///< The same, for AMX.
};

template <class W>
class StepProduct {
 public:
  static constexpr int64_t kPartUnits = 256 / sizeof(W);
  /// The most columns of sums that `multiply` gives at once.
  static constexpr int64_t kMostColumns = 4 * kPartUnits;

  /// `weights` is [directions, depth, groups * hidden]. Each group has a column for each unit.
  StepProduct(StepMethod method, const Timeline& timeline, const ConstTensorND& weights,
              Arena& arena);

  StepMethod method() const { return method_; }
  int64_t depth() const { return depth_; }
  int64_t groups() const { return groups_; }
  /// The size of a weight, as `multiply` reads it.
  int64_t weight_bytes() const;
  /// Rows are to be shared out in multiples of this.
  int64_t row_step() const;

  int64_t parts() const { return ceil_div(timeline_.hidden, kPartUnits); }
  /// The most parts that `multiply` takes at once.
  int64_t parts_at_once() const { return groups_ == 1 ? kMostColumns / kPartUnits : 1; }
  Interval units_of(Interval parts) const {
    return {parts.begin * kPartUnits, std::min(parts.end * kPartUnits, timeline_.hidden)};
  }
  /// How far apart the groups are in a row of sums for this many units.
  int64_t group_pitch(int64_t units) const;

  /// Packs the weights, and clears the left factors.
  void prepare(const Device& device) const;

  /// The left factor of a step, for the cells of the step before it to write. There are two, which
  /// take turns.
  Matrix left(int64_t direction, int64_t step) const;

  /// Sets the first rows of `sums`, which has room for a multiple of `row_step()`.
  void multiply(int64_t direction, int64_t step, Interval rows, Interval parts, Rows<W> sums) const;

 private:
  bool has_pairs() const { return method_ == StepMethod::pairs || method_ == StepMethod::amx; }
  /// The packed weights from a part on. With pairs, each W is one.
  Rows<W> packed(int64_t direction, int64_t part) const;
  void pack(int64_t direction, int64_t part) const;

  StepMethod method_;
  const Timeline& timeline_;
  ConstMatrixStack weights_;
  int64_t depth_, groups_;
  int64_t packed_depth_, packed_width_;  // Of one direction, in W.
  W* packed_;
  int64_t left_rows_, left_pitch_;  // The pitch is in W too.
  W* left_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
