#include "common/ops/selection/argmax.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

template <class Op>
auto ArgmaxProblem<Op>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const int along = resolve_axis(op.axis, "src", src);
  require(src.shape()[along] > 0, "axis {} of src {} is empty, so it has no extreme", along, src);
  if (op.keepdims) return {src.dense_like(src.shape().with(along, 1), DType::i64)};
  return {{src.shape().without(along), DType::i64}};
}

template <class Op>
ArgmaxProblem<Op>::ArgmaxProblem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
    : Ranking{Lines::in_memory(in.src.layout, resolve_axis(op.axis, "src", in.src.layout)),
              in.src.layout.dtype(),
              std::is_same_v<Op, Argmax> ? KeyOrder::descending : KeyOrder::nan_then_ascending, 1},
      axis(resolve_axis(op.axis, "src", in.src.layout)),
      has_only_axis_moved(Lines::has_only_axis_moved(in.src.layout, axis)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Argmax>;
template struct tenon::detail::Defined<tenon::Argmin>;
