#include "common/ops/selection/sort.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

TopK as_top_k(const TopK& op, const TensorLayout& /*src*/) { return op; }

TopK as_top_k(const Sort& op, const TensorLayout& src) {
  return {src.shape()[resolve_axis(op.axis, "src", src)], op.axis, op.descending};
}

Ranking ranking_of(const TopK& op, const TensorLayout& src) {
  return {Lines(src, resolve_axis(op.axis, "src", src)), src.dtype(),
          op.largest ? KeyOrder::descending : KeyOrder::ascending, op.k};
}

}  // namespace

template <class Op>
auto SortProblem<Op>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const int along = resolve_axis(op.axis, "src", src);
  const int64_t kept = as_top_k(op, src).k;
  require(kept >= 0 && kept <= src.shape()[along],
          "k = {} must be from 0 to {}, the extent of axis {} of src {}", kept, src.shape()[along],
          along, src);
  const Shape shape = src.shape().with(along, kept);
  return {src.dense_like(shape, src.dtype()), src.dense_like(shape, DType::i64)};
}

template <class Op>
SortProblem<Op>::SortProblem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
    : Ranking(ranking_of(as_top_k(op, in.src.layout), in.src.layout)),
      axis(resolve_axis(op.axis, "src", in.src.layout)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Sort>;
template struct tenon::detail::Defined<tenon::TopK>;
