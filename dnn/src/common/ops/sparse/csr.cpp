#include "common/ops/sparse/csr.h"

#include "common/dispatch/rules.h"

namespace tenon::detail {

void Csr::check(const TensorLayout& indptr, const TensorLayout* indices, const TensorLayout* values,
                std::optional<int64_t> columns) {
  require_index_dtype("indptr", indptr);
  require_rank("indptr", indptr, 1);
  require(!indptr.empty(), "indptr {} needs one entry more than there are rows", indptr);
  if (indices != nullptr) {
    require_index_dtype("indices", *indices);
    require_rank("indices", *indices, 1);
    if (values != nullptr) {
      require(values->shape() == indices->shape(), "values {} must have the shape of indices {}",
              *values, *indices);
    }
  }
  require(columns.value_or(0) >= 0, "columns = {} is negative", columns);
}

Csr::Csr(const char* op, const TensorLayout& indptr, const TensorLayout* indices,
         std::optional<int64_t> columns)
    : rows(indptr.numel() - 1),
      entries(indices != nullptr ? indices->numel() : 0),
      indptr_rule{.op = op,
                  .name = "indptr",
                  .shape = indptr.shape(),
                  .kind = IndexRule::Kind::offsets,
                  .target = "indices",
                  .limit = indices != nullptr ? entries : INT64_MAX},
      column_rule{.op = op,
                  .name = "indices",
                  .shape = {entries},
                  .kind = IndexRule::Kind::columns,
                  .limit = columns.value_or(0)},
      checks_columns(indices != nullptr && columns) {}

}  // namespace tenon::detail
