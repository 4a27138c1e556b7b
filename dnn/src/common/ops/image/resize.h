#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/resampling.h"

namespace tenon::detail {

/// The larger image is usually dst, so its order is the one that is kept.
inline constexpr Packing<Resize, ResizeBackward> kResizePacking{
    .images = {"dst", "grad_dst", "src", "grad_src"}};

template <>
struct Problem<Resize> : Resampling {
  using Op = Resize;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<ResizeBackward> : Resampling {
  using Op = ResizeBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

}  // namespace tenon::detail
