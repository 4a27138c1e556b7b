#include "common/ops/sparse/csr_mat_mul.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<CsrMatMul>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& dense = in.dense.layout;
  check(in.indptr.layout, &in.indices.layout, layout_if_given(in.values), op.columns);
  require(op.reduction == Reduction::add || op.reduction == Reduction::mean,
          "reduction = {} must be add or mean", op.reduction);
  require_rank("dense", dense, 2);
  require(is_float(dense.dtype()), "dense {} must be f16, bf16, f32 or f64", dense);
  if (in.values) {
    require(in.values->layout.dtype() == dense.dtype(), "values {} must have the dtype of dense {}",
            in.values->layout, dense);
  }

  const int64_t height = dense.shape()[0];
  const int64_t csr_rows = in.indptr.layout.numel() - 1;
  if (!op.transpose) {
    require(op.columns.value_or(height) == height, "dense {} must have columns = {} rows", dense,
            op.columns);
    return {{{csr_rows, dense.shape()[1]}, dense.dtype()}};
  }
  require(height == csr_rows, "dense {} must have the {} rows of indptr {}, for transpose", dense,
          csr_rows, in.indptr.layout);
  const Shape hinted = hints.dst.shape.value_or(Shape{});
  require(op.columns || hinted.size() == 2, "transpose needs the parameter columns");
  return {{{op.columns.value_or(hinted[0]), dense.shape()[1]}, dense.dtype()}};
}

Problem<CsrMatMul>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Csr(Op::signature.name, in.indptr.layout, &in.indices.layout,
          (op.transpose ? out.dst.layout : in.dense.layout).shape()[0]),
      dtype(in.dense.layout.dtype()),
      index_dtype(in.indices.layout.dtype()),
      width(in.dense.layout.shape()[1]),
      transpose(op.transpose),
      mean(op.reduction == Reduction::mean),
      has_values(in.values.has_value()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CsrMatMul>;
