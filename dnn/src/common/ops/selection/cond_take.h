#pragma once

#include "common/dispatch/kernel.h"
#include "tenon/ops/cond_take.h"

namespace tenon::detail {

template <>
struct Problem<CondTake> {
  static OutputsOf<CondTake, TensorLayout> deduce(const CondTake& op, const InputsOf<CondTake>& in,
                                                  const HintsOf<CondTake>& hints);
  Problem(const CondTake& op, const InputsOf<CondTake>& in, const OutputsOf<CondTake>& out);

  int64_t size;
  /// The bytes that the mask takes at the shape of src, or 0 if it has as many elements already.
  int64_t broadcast_bytes = 0;
};

/// For tuned kernels: the contiguous mask with an element for each of src, in `room` if need be.
ConstTensorND whole_mask(const Call<CondTake>& call, void* room);

}  // namespace tenon::detail
