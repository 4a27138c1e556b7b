#include "common/ops/optimizer/sparse_optimizer.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

void SparseUpdate::measure(const char* op, Bounds bounds, const InputsOf<SparseAdam>& in) {
  const TensorLayout& table = in.weights.layout;
  require_float("weights", table);
  require(table.rank() > 0, "weights {} needs an axis of rows", table);
  dtype = wide_dtype(table.dtype());
  rows = table.shape()[0];
  for (const int64_t extent : table.shape().from(1)) width *= extent;
  entries = in.index.layout.numel();
  rule = IndexRule::of_positions(op, "index", in.index.layout, "weights", table);
  rule.bounds = bounds;
}

OutputsOf<SparseAdam, TensorLayout> SparseUpdate::deduce_tables(const InputsOf<SparseAdam>& in,
                                                                bool with_step) const {
  const TensorLayout& table = in.weights.layout;
  const TensorLayout& grads = in.grads.layout;
  check_scalars(scalars_in(in));
  require_index_dtype("index", in.index.layout);
  const Shape shape = Shape(in.index.layout.shape()).append(table.shape().from(1));
  require(grads.shape() == shape, "grads {} must have shape {} for weights {} and index {}", grads,
          shape, table, in.index.layout);
  require(wide_dtype(grads.dtype()) == dtype, "grads {} must be {} beside weights {}", grads,
          dtype == DType::f64 ? "f64" : "f16, bf16 or f32", table);
  const TensorLayout state(method == Method::row_wise_adagrad ? Shape{rows} : table.shape(), dtype);
  if (method == Method::adam) require_like("momenta", in.momenta, state.shape(), {dtype});
  if (method != Method::sgd) require_like("variances", in.variances, state.shape(), {dtype});
  return {{table.shape(), table.dtype()},
          state,
          state,
          with_step ? std::optional(TensorLayout({}, DType::i64)) : std::nullopt};
}

void copy_tables(const Device& device, const Tensors<SparseAdam>& tensors) {
  const auto copy = [&](const ConstTensorND& from, const TensorND& to) {
    if (from.data != to.data) device.repack(from, to);
  };
  copy(tensors.in.weights, tensors.out.new_weights);
  copy(tensors.in.momenta, tensors.out.new_momenta);
  copy(tensors.in.variances, tensors.out.new_variances);
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::SparseSgd>;
template struct tenon::detail::Defined<tenon::SparseAdagrad>;
template struct tenon::detail::Defined<tenon::SparseAdam>;
