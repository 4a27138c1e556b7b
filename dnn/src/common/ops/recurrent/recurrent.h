#pragma once

#include "common/dispatch/variants.h"
#include "common/math/formulas.h"
#include "common/ops/recurrent/timeline.h"
#include "tenon/ops/recurrent.h"

// Gru is analysed as a variant of Lstm that has three gates and lacks the tensors of c.

namespace tenon::detail {

namespace scalar {
#include "common/ops/recurrent/cells-inl.h"
}  // namespace scalar

/// What a recurrent layer and its gradient have in common.
struct RecurrentLayer {
  RecurrentLayer(const char* op, int gate_count, bool reverse, const TensorLayout& src,
                 const TensorLayout& weight_hh, const std::optional<ConstTensorND>& lengths);

  /// The rows of src, over all times and sequences.
  int64_t positions() const { return timeline.time * timeline.batch; }
  /// The rows of one direction's weights.
  int64_t terms() const { return gates * timeline.hidden; }

  Timeline timeline;
  int64_t gates, inputs;
  DType dtype;
  IndexRule rule;
};

struct Recurrence : RecurrentLayer {
  static OutputsOf<Lstm, TensorLayout> deduce_with(int gate_count, const InputsOf<Lstm>& in,
                                                   bool saves);

  InputsOf<Lstm> in;
  OutputsOf<Lstm> out;
};

struct RecurrenceBackward : RecurrentLayer {
  static OutputsOf<LstmBackward, TensorLayout> deduce_with(int gate_count,
                                                           const InputsOf<LstmBackward>& in,
                                                           const HintsOf<LstmBackward>& hints);

  bool wants_initial_gradients() const { return out.grad_initial_h || out.grad_initial_c; }

  InputsOf<LstmBackward> in;
  OutputsOf<LstmBackward> out;
};

template <class Op>
RecurrentLayer layer_of(const Op& op, const InputsOf<Op>& in) {
  return {Op::signature.name, scalar::CellOf<Op>::kGates, op.reverse,
          in.src.layout,      in.weight_hh.layout,        in.lengths};
}

template <class Op>
requires is_one_of<Op, Lstm, Gru>
struct Problem<Op> : Recurrence {
  static OutputsOf<Op, TensorLayout> deduce(const Op& /*op*/, const InputsOf<Op>& given,
                                            const HintsOf<Op>& hints) {
    return outputs_as<Op, Lstm, TensorLayout>(deduce_with(
        scalar::CellOf<Op>::kGates, inputs_as<Lstm, Op>(given), hints.saved.has_value()));
  }
  Problem(const Op& op, const InputsOf<Op>& given, const OutputsOf<Op>& results)
      : Recurrence{layer_of(op, given), inputs_as<Lstm, Op>(given), outputs_as<Lstm, Op>(results)} {
  }
};

template <class Op>
requires is_one_of<Op, LstmBackward, GruBackward>
struct Problem<Op> : RecurrenceBackward {
  static OutputsOf<Op, TensorLayout> deduce(const Op& /*op*/, const InputsOf<Op>& given,
                                            const HintsOf<Op>& hints) {
    return outputs_as<Op, LstmBackward, TensorLayout>(
        deduce_with(scalar::CellOf<Op>::kGates, inputs_as<LstmBackward, Op>(given),
                    outputs_as<LstmBackward, Op, LayoutHint>(hints)));
  }
  Problem(const Op& op, const InputsOf<Op>& given, const OutputsOf<Op>& results)
      : RecurrenceBackward{layer_of(op, given), inputs_as<LstmBackward, Op>(given),
                           outputs_as<LstmBackward, Op>(results)} {}
};

}  // namespace tenon::detail
