#include "common/indexing/gather_nd.h"

#include "common/operator_impl.h"
#include "common/rules.h"

namespace tenon::detail {

OutputsOf<GatherND, TensorLayout> Problem<GatherND>::deduce(const GatherND& op,
                                                            const InputsOf<GatherND>& in,
                                                            const HintsOf<GatherND>& /*hints*/) {
  const TensorLayout& src = in.src.layout;
  const TensorLayout& index = in.index.layout;
  const int batch = op.batch_dims;
  require_index_dtype("index", index);
  require(index.rank() >= 1, "index {} needs a last axis to hold the coordinates", index);
  require(batch >= 0 && batch < index.rank() && batch <= src.rank(),
          "batch_dims = {} must be from 0 to {} for src {} and index {}", batch,
          std::min(index.rank() - 1, src.rank()), src, index);
  for (int axis = 0; axis < batch; ++axis) {
    require(src.shape()[axis] == index.shape()[axis], "src {} and index {} differ on batch axis {}",
            src, index, axis);
  }
  const int64_t arity = index.shape().back();
  require(arity <= src.rank() - batch,
          "index {} holds {} coordinates, but src {} has {} axes after its {} batch axes", index,
          arity, src, src.rank() - batch, batch);

  const auto tuples = index.shape().first(index.rank() - 1);
  const auto slice = src.shape().from(batch + static_cast<int>(arity));
  require(tuples.size() + slice.size() <= kMaxRank,
          "src {} and index {} give dst rank {}, which exceeds the limit of {}", src, index,
          tuples.size() + slice.size(), kMaxRank);
  return {{Shape(tuples).append(slice), src.dtype()}};
}

Problem<GatherND>::Problem(const GatherND& op, const InputsOf<GatherND>& in,
                           const OutputsOf<GatherND>& /*out*/)
    : Lookup(GatherND::signature.name, in.index.layout, "src", in.src.layout, op.batch_dims,
             static_cast<int>(in.index.layout.shape().back()), op.bounds) {
  const TensorLayout& src = in.src.layout;
  const TensorLayout& index = in.index.layout;
  for (int axis = 0; axis < index.rank() - 1; ++axis) {
    bases.push(index.shape()[axis], axis < op.batch_dims ? src.strides()[axis] : 0);
  }
  for (int axis = op.batch_dims + rule.arity; axis < src.rank(); ++axis) {
    slice.push(src.shape()[axis], src.strides()[axis]);
  }
}

}  // namespace tenon::detail

template class tenon::Operator<tenon::GatherND>;
