#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/index_rule.h"
#include "common/plans/strided.h"
#include "tenon/ops/rope.h"

namespace tenon::detail {

template <>
struct Problem<Rope> {
  using Op = Rope;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  DType dtype;
  int64_t dim, pairs, table_rows;
  /// These number the vectors alike, in the order in which they lie in dst. They give the offset of
  /// each in src, in dst, and in `positions`. Without that tensor, the last is the position itself.
  Strided of_src, of_dst, of_positions;
  int64_t src_stride, dst_stride;  ///< Along a vector.
  IndexRule rule;
};

}  // namespace tenon::detail
