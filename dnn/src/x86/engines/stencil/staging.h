#pragma once

#include "x86/engines/stencil/stencil_plan.h"
#include "x86/simd/casts.h"

// Moves the pieces of the stencil engine (see stencil.h) between the images and a worker's scratch
// memory, in the arrangement that StencilPlan describes. It converts between the dtypes on the way.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// What is done to the outputs as they are written.
struct StencilResult {
  Run image;
  const void* addend;  ///< Null, or like the image.
  bool has_relu, streams;
};

/// Prefetches the part of an image that a piece covers, a little at a time. The piece before it
/// calls `step` as it computes, so that memory works alongside the arithmetic.
class PiecePrefetcher {
 public:
  PiecePrefetcher() = default;
  /// For `rows` by `columns` runs of `length` bytes, in `steps` steps.
  PiecePrefetcher(const void* first, int64_t rows, int64_t row_apart, int64_t columns,
                  int64_t column_apart, int64_t length, int64_t steps)
      : first_(first),
        rows_(length == 0 || columns == 0 ? 0 : rows),
        row_apart_(row_apart),
        columns_(columns),
        column_apart_(column_apart),
        length_(length + kLine / 2),
        each_(ceil_div(rows * columns * ceil_div(length_, kLine), steps)) {}

  HWY_INLINE void step() {
    for (int64_t left = each_ * kLine; left > 0 && row_ < rows_;) {
      const int64_t run = row_ * row_apart_ + column_ * column_apart_;
      const int64_t end = std::min(length_, done_ + left);
      left -= end - done_;
      for (int64_t byte = done_; byte < end; byte += kLine)
        prefetch_to_second_level(first_, run + byte);
      done_ = end;
      if (done_ < length_) return;
      done_ = 0;
      if (++column_ < columns_) continue;
      column_ = 0;
      ++row_;
    }
  }

 private:
  const void* first_ = nullptr;
  int64_t rows_ = 0, row_apart_ = 0, columns_ = 0, column_apart_ = 0, length_ = 0, each_ = 0;
  int64_t row_ = 0, column_ = 0, done_ = 0;
};

PiecePrefetcher prefetcher_of_inputs(const StencilPlan& plan, const ConstRun& image,
                                     const StencilPiece& at);
PiecePrefetcher prefetcher_of_outputs(const StencilPlan& plan, const ConstRun& image,
                                      const StencilPiece& at);

/// One worker's scratch memory for the images.
template <class W>
class PieceStaging {
 public:
  /// The numbers that `room` must hold.
  static int64_t room_for_plan(const StencilPlan& plan) {
    return plan.input_room + plan.output_room + spare_for(plan);
  }

  PieceStaging(const StencilPlan& plan, W* room)
      : inputs(room),
        outputs(room + plan.input_room),
        plan_(plan),
        spare_(outputs + plan.output_room) {}

  /// Stages all that a piece reads, with zeros for the padding.
  void load_inputs(const ConstRun& image, const StencilPiece& at);
  // These move the outputs of a piece: all its channels if across, and else one of its group.
  void load_outputs(const ConstRun& image, const StencilPiece& at, int64_t in_group) const;
  void store_outputs(const StencilResult& result, const StencilPiece& at, int64_t in_group) const;

  W* const inputs;
  W* const outputs;

 private:
  static int64_t spare_for(const StencilPlan& plan);
  /// Small planes as channels-last, in `spare_`.
  const W* turned(const ConstRun& planes, int64_t channels, int64_t pixels) const;

  const StencilPlan& plan_;
  W* spare_;
  // The corner of the piece for which the padding is in place. The next often has the same.
  int64_t padded_y_ = -1, padded_x_ = -1;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
