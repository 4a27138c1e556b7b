#pragma once

#include "common/dispatch/kernel.h"
#include "tenon/ops/dense_to_csr.h"

namespace tenon::detail {

template <>
struct Problem<DenseToCsr> {
  using Op = DenseToCsr;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& /*op*/, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : rows(in.src.layout.shape()[0]), columns(in.src.layout.shape()[1]), size(rows * columns) {}

  int64_t rows, columns, size;
};

}  // namespace tenon::detail
