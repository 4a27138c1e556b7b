#include "common/ops/sparse/csr_mat_mul.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<CsrMatMul>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& dense = in.dense.layout;
  const bool by_head = dense.rank() == 3 && in.values && in.values->layout.rank() == 2;
  check(in.indptr.layout, &in.indices.layout, by_head ? nullptr : layout_if_given(in.values),
        op.columns);
  require(op.reduction == Reduction::add || op.reduction == Reduction::mean,
          "reduction = {} must be add or mean", op.reduction);
  require(dense.rank() == 2 || dense.rank() == 3, "dense {} must have rank 2 or 3", dense);
  require(is_float(dense.dtype()), "dense {} must be f16, bf16, f32 or f64", dense);
  if (by_head)
    require_like("values", in.values, {in.indices.layout.numel(), dense.shape()[1]},
                 {dense.dtype()});
  if (in.values) {
    require(in.values->layout.dtype() == dense.dtype(), "values {} must have the dtype of dense {}",
            in.values->layout, dense);
  }

  const int64_t height = dense.shape()[0];
  const int64_t csr_rows = in.indptr.layout.numel() - 1;
  if (!op.transpose) {
    require(op.columns.value_or(height) == height, "dense {} must have columns = {} rows", dense,
            op.columns);
    return {{dense.shape().with(0, csr_rows), dense.dtype()}};
  }
  require(height == csr_rows, "dense {} must have the {} rows of indptr {}, for transpose", dense,
          csr_rows, in.indptr.layout);
  const Shape hinted = hints.dst.shape.value_or(Shape{});
  require(op.columns || hinted.size() == dense.rank(), "transpose needs the parameter columns");
  return {{dense.shape().with(0, op.columns.value_or(hinted[0])), dense.dtype()}};
}

Problem<CsrMatMul>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Csr(Op::signature.name, in.indptr.layout, &in.indices.layout,
          (op.transpose ? out.dst.layout : in.dense.layout).shape()[0]),
      dtype(in.dense.layout.dtype()),
      index_dtype(in.indices.layout.dtype()),
      width(in.dense.layout.shape()[1] *
            (in.dense.layout.rank() == 3 ? in.dense.layout.shape()[2] : 1)),
      heads(in.values && in.values->layout.rank() == 2 && width > 0 ? in.values->layout.shape()[1]
                                                                    : 1),
      transpose(op.transpose),
      mean(op.reduction == Reduction::mean),
      has_values(in.values.has_value()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CsrMatMul>;
