#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/index_rule.h"
#include "tenon/ops/repeat_interleave.h"

namespace tenon::detail {

template <>
struct Problem<RepeatInterleave> {
  using Op = RepeatInterleave;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  int axis;
  /// src is [outer, length] slices of `bytes` each.
  int64_t outer = 1, length, bytes;
  IndexRule rule;
  /// The distance from the entry of one slice in `repeats` to the next: 0 if they share one.
  int64_t step;
};

inline constexpr Packing<RepeatInterleave> kRepeatPacking{.contiguous = {"src", "repeats", "dst"}};

}  // namespace tenon::detail
