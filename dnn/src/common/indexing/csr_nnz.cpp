#include "common/indexing/csr_nnz.h"

#include "common/operator_impl.h"
#include "common/rules.h"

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
  require_index_dtype("indptr", indptr);
  require_rank("indptr", indptr, 1);
  require(!indptr.empty(), "indptr {} needs one entry more than there are rows", indptr);
  if (in.indices) {
    require_index_dtype("indices", in.indices->layout);
    require_rank("indices", in.indices->layout, 1);
  }
  require(op.columns.value_or(0) >= 0, "columns = {} is negative", op.columns);

  const Per per = counted_per(op);
  if (per != Per::column) return {{{per == Per::row ? indptr.numel() - 1 : 1}, DType::i64}};
  require(in.indices && op.columns, "axis {} counts by column, which needs {}", op.axis,
          in.indices ? "the parameter columns" : "the tensor indices");
  return {{{op.columns.value_or(0)}, DType::i64}};
}

Problem<CsrNnz>::Problem(const CsrNnz& op, const InputsOf<CsrNnz>& in,
                         const OutputsOf<CsrNnz>& /*out*/)
    : per(counted_per(op)),
      rows(in.indptr.layout.numel() - 1),
      entries(in.indices ? in.indices->layout.numel() : 0),
      indptr_rule{.op = CsrNnz::signature.name,
                  .name = "indptr",
                  .shape = in.indptr.layout.shape(),
                  .kind = IndexRule::Kind::offsets,
                  .target = "indices",
                  .limit = in.indices ? entries : INT64_MAX} {
  if (!in.indices || !op.columns) return;
  column_rule = IndexRule{.op = CsrNnz::signature.name,
                          .name = "indices",
                          .shape = in.indices->layout.shape(),
                          .kind = IndexRule::Kind::columns,
                          .limit = *op.columns};
}

}  // namespace tenon::detail

template class tenon::Operator<tenon::CsrNnz>;
