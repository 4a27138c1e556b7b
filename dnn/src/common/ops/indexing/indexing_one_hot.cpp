#include "common/ops/indexing/indexing_one_hot.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

/// Checks `index` against the table, and returns the shape of what it picks.
Shape picked_shape(int given_axis, const char* name, const TensorLayout& table,
                   const TensorLayout& index) {
  const int axis = resolve_axis(given_axis, name, table);
  require_index_dtype("index", index);
  const Shape wanted = table.shape().without(axis);
  require(index.shape() == wanted, "index {} must have shape {}: that of {} {} without axis {}",
          index, wanted, name, table, axis);
  return table.shape().with(axis, 1);
}

template <class Op>
Lookup picks_of(const Op& op, const char* name, const TensorLayout& table,
                const TensorLayout& index) {
  const int picked = resolve_axis(op.axis, name, table);
  Lookup lookup(Op::signature.name, index, name, table, picked, 1, op.bounds);
  for (int axis = 0; axis < table.rank(); ++axis) {
    if (axis != picked) lookup.bases.push(table.shape()[axis], table.strides()[axis]);
  }
  lookup.batches = lookup.count();
  return lookup;
}

}  // namespace

auto Problem<IndexingOneHot>::deduce(const Op& op, const InputsOf<Op>& in,
                                     const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  return {src.dense_like(picked_shape(op.axis, "src", src, in.index.layout), src.dtype())};
}

Problem<IndexingOneHot>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
    : Lookup(picks_of(op, "src", in.src.layout, in.index.layout)) {}

auto Problem<IndexingSetOneHot>::deduce(const Op& op, const InputsOf<Op>& in,
                                        const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& data = in.data.layout;
  const TensorLayout& sub = in.sub.layout;
  const Shape picked = picked_shape(op.axis, "data", data, in.index.layout);
  require(sub.dtype() == data.dtype() && sub.shape() == picked,
          "sub {} must be {}{}: data {} with extent 1 on axis {}", sub, data.dtype(), picked, data,
          op.axis);
  return {data.dense_like(data.shape(), data.dtype())};
}

Problem<IndexingSetOneHot>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Scattering(picks_of(op, "data", out.dst.layout, in.index.layout), out.dst.layout,
                 in.sub.layout.dtype(), Reduction::none) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::IndexingOneHot>;
template struct tenon::detail::Defined<tenon::IndexingSetOneHot>;
