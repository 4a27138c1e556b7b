#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/mapping.h"

namespace tenon::detail {

template <>
struct Problem<Elemwise> {
  using Op = Elemwise;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  DType dtype;  ///< Of the operands, the mask of `where` aside.
};

Mapping mapping_of(const Call<Elemwise>& call);

}  // namespace tenon::detail
