#pragma once

#include "common/kernel.h"
#include "common/rules.h"
#include "common/strided.h"
#include "tenon/ops/count_nonzero.h"

namespace tenon::detail {

/// The axes of `src`, in memory order and collapsed, as the two innermost groups and the rest:
///
///   dst[kept, lane] = sum over (reduced, step) of src[kept + reduced + lane + step] != 0
///
/// For a dense `src`, one of `lanes` and `steps` has stride 1 and the other lies just outside it.
template <>
struct Problem<CountNonZero> {
  using Op = CountNonZero;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  struct Axis {
    int64_t extent = 1, src_stride = 0, dst_stride = 0;
  };

  AxisSet axes;
  StridedPair kept;
  Strided reduced;
  Axis lanes, steps;
  /// Whether the innermost axis is reduced, so that each count is of contiguous runs.
  bool along_rows = true;

  int64_t terms() const { return reduced.size * steps.extent; }
};

}  // namespace tenon::detail
