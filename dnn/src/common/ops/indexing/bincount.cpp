#include "common/ops/indexing/bincount.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<Bincount>::deduce(const Bincount& op, const InputsOf<Bincount>& in,
                               const HintsOf<Bincount>& /*hints*/)
    -> OutputsOf<Bincount, TensorLayout> {
  require_index_dtype("index", in.index.layout);
  require(op.bins >= 0, "bins = {} is negative", op.bins);
  require(op.bounds != Bounds::wrap, "bounds = {} must be strict or skip", op.bounds);
  if (!in.weights) return {{{op.bins}, DType::i64}};
  const TensorLayout& weights = in.weights->layout;
  require(weights.shape() == in.index.layout.shape(), "weights {} must have the shape of index {}",
          weights, in.index.layout);
  require(weights.dtype() != DType::boolean, "weights {} must be numbers", weights);
  return {{{op.bins}, weights.dtype()}};
}

Problem<Bincount>::Problem(const Bincount& op, const InputsOf<Bincount>& in,
                           const OutputsOf<Bincount>& out)
    : Scattering(sum_into(Bincount::signature.name, out.dst.layout, in.index.layout, op.bounds)),
      bins(op.bins),
      weighted(in.weights.has_value()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Bincount>;
