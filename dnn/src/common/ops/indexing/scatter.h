#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/gather_form.h"
#include "common/plans/scattering.h"
#include "tenon/ops/scatter.h"

namespace tenon::detail {

template <class Op>
concept AnyScatter = is_one_of<Op, ScatterND, Scatter, ScatterElements>;

/// The gather that reads what a scatter writes.
inline GatherND gather_of(const ScatterND& op) { return {op.batch_dims, op.bounds}; }
inline Gather gather_of(const Scatter& op) { return {op.axis, op.bounds}; }
inline GatherElements gather_of(const ScatterElements& op) { return {op.axis, op.bounds}; }

/// The table is `dst`.
template <class Op>
struct ScatterProblem : Scattering {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  ScatterProblem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  // A mean plans other calls from these.
  const Op& param;
  const InputsOf<Op>& inputs;
  const OutputsOf<Op>& outputs;
};

template <AnyScatter Op>
struct Problem<Op> : ScatterProblem<Op> {
  using ScatterProblem<Op>::ScatterProblem;
};

template <class Op>
ScatterTensors tensors_of(const Call<Op>& call) {
  return {call.in.updates.data, IndexArray(call.in.index), call.out.dst.data};
}

/// The first step of a tuned scatter.
template <class Op>
void copy_data_to_dst(const Call<Op>& call) {
  if (call.out.dst.data != call.in.data.data) call.device.repack(call.in.data, call.out.dst);
}

}  // namespace tenon::detail
