#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/sampling.h"
#include "tenon/ops/grid_sample.h"

namespace tenon::detail {

template <>
struct Problem<GridSample> : Sampling {
  using Op = GridSample;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<GridSampleBackward> : Sampling {
  using Op = GridSampleBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

/// What a Sampling needs.
inline constexpr Packing<GridSample, GridSampleBackward> kGridSamplePacking{
    .contiguous = {"grid", "grad_grid"}, .images = {"src", "dst", "grad_dst", "grad_src"}};

}  // namespace tenon::detail
