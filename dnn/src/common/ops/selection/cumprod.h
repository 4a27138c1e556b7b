#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/selection/scanning.h"
#include "tenon/ops/cumprod.h"

namespace tenon::detail {

/// The type in which numbers of type W are multiplied. Rounding errors in a product add up however
/// it is grouped, and for factors near 1 they lean one way, so f32 would drift.
template <class W>
using Factor = std::conditional_t<std::is_floating_point_v<W>, double, W>;

template <>
struct Problem<Cumprod> : Scanning {
  using Op = Cumprod;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

/// With x for src and g for grad_dst, both in the order of multiplying, the gradient takes a scan
/// in each direction:
///
///   before[i] = before[i - 1] x[i - 1]             from 1
///   after[i] = g[i] + x[i + 1] after[i + 1]        from 0, and with g[i + 1] if exclusive
///   grad_src[i] = before[i] after[i]
///
/// The last two multiply with `times_unless_zero`.
template <>
struct Problem<CumprodBackward> : Scanning {
  using Op = CumprodBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

inline constexpr Packing<CumprodBackward> kCumprodBackwardPacking{
    .alike = {"src", "grad_dst", "grad_src"}};

/// a b, but 0 if either is. What lies beyond a zero may overflow, and must not turn it into NaN.
template <class W>
TENON_HOST_DEVICE W times_unless_zero(W a, W b) {
  return a == 0 || b == 0 ? 0 : a * b;
}

}  // namespace tenon::detail
