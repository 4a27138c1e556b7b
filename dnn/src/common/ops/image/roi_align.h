#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/image/box_bins.h"
#include "tenon/ops/roi_align.h"

namespace tenon::detail {

inline constexpr Packing<RoiAlign, RoiAlignBackward> kRoiAlignPacking{
    .contiguous = {"boxes"}, .images = {"src", "grad_src", "dst", "grad_dst"}};

/// What the two directions share. The image is src or its gradient, and the bins are dst or its.
struct RoiAlignProblem : BoxAlignment {
  IndexRule rule;
  /// Whether the image is channels-last while the bins are row-major, as torchvision gives them.
  bool has_mixed_orders = false;

  bool has_no_terms() const { return boxes == 0 || channels == 0 || samples == 0 || pixels() == 0; }
};

template <>
struct Problem<RoiAlign> : RoiAlignProblem {
  using Op = RoiAlign;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<RoiAlignBackward> : RoiAlignProblem {
  using Op = RoiAlignBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

}  // namespace tenon::detail
