#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/sparse/csr.h"
#include "common/plans/scattering.h"
#include "tenon/ops/csr_to_dense.h"

namespace tenon::detail {

template <>
struct Problem<CsrToDense> : Csr {
  using Op = CsrToDense;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  /// Adds the values into flattened dst, by an i64 position for each entry: -1 if not stored.
  Scattering scattering;
};

}  // namespace tenon::detail
