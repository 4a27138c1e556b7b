#include "common/ops/indexing/scatter.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

template <class Op>
int64_t resolve_padding(const Op& op, const TensorLayout& data) {
  if constexpr (std::is_same_v<Op, Scatter>) {
    if (!op.padding_index) return -1;
    const int axis = resolve_axis(op.axis, "data", data);
    const int64_t position = wrapped(*op.padding_index, data.shape()[axis], Bounds::wrap);
    require(is_inside(position, data.shape()[axis]),
            "padding_index = {} is out of range for axis {} of data {}", op.padding_index, axis,
            data);
    return position;
  }
  return -1;
}

}  // namespace

template <class Op>
auto ScatterProblem<Op>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& data = in.data.layout;
  const TensorLayout& index = in.index.layout;
  const TensorLayout& updates = in.updates.layout;
  require(op.reduction != Reduction::mean || is_float(data.dtype()) || is_index(data.dtype()),
          "a mean needs data {} to be a float, i32 or i64", data);
  const Shape shape = gathered_shape(gather_of(op), {"data", data}, index, "updates");
  require(updates.shape() == shape, "updates {} must have shape {} for data {} and index {}",
          updates, shape, data, index);
  require(updates.dtype() == data.dtype() || wide_dtype(updates.dtype()) == data.dtype(),
          "updates {} must have the dtype of data {}, or be a 16-bit float beside f32", updates,
          data);
  resolve_padding(op, data);
  return {data.dense_like(data.shape(), data.dtype())};
}

template <class Op>
ScatterProblem<Op>::ScatterProblem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Scattering(
          make_lookup(Op::signature.name, gather_of(op), {"data", out.dst.layout}, in.index.layout),
          out.dst.layout, in.updates.layout.dtype(), op.reduction),
      param(op),
      inputs(in),
      outputs(out) {
  padding = resolve_padding(op, in.data.layout);
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::ScatterND>;
template struct tenon::detail::Defined<tenon::Scatter>;
template struct tenon::detail::Defined<tenon::ScatterElements>;
