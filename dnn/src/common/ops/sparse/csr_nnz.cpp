#include "common/ops/sparse/csr_nnz.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

using Per = Problem<CsrNnz>::Per;

Per counted_per(const CsrNnz& op) {
  if (!op.axis) return Per::matrix;
  require(*op.axis >= -2 && *op.axis < 2, "axis {} is out of range for a matrix", *op.axis);
  return *op.axis % 2 == 0 ? Per::column : Per::row;
}

}  // namespace

OutputsOf<CsrNnz, TensorLayout> Problem<CsrNnz>::deduce(const CsrNnz& op,
                                                        const InputsOf<CsrNnz>& in,
                                                        const HintsOf<CsrNnz>& /*hints*/) {
  const TensorLayout& indptr = in.indptr.layout;
  check(indptr, layout_if_given(in.indices), nullptr, op.columns);

  const Per per = counted_per(op);
  if (per != Per::column) return {{{per == Per::row ? indptr.numel() - 1 : 1}, DType::i64}};
  require(in.indices && op.columns, "axis {} counts by column, which needs {}", op.axis,
          in.indices ? "the parameter columns" : "the tensor indices");
  return {{{op.columns.value_or(0)}, DType::i64}};
}

Problem<CsrNnz>::Problem(const CsrNnz& op, const InputsOf<CsrNnz>& in,
                         const OutputsOf<CsrNnz>& /*out*/)
    : Csr(CsrNnz::signature.name, in.indptr.layout, layout_if_given(in.indices), op.columns),
      per(counted_per(op)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CsrNnz>;
