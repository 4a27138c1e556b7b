#pragma once

#include <optional>

#include "common/plans/index_rule.h"

namespace tenon::detail {

/// The structure of a CSR input, with the rules that its values must pass.
struct Csr {
  /// Checks the layouts of the tensors that there are. `values` needs `indices`.
  static void check(const TensorLayout& indptr, const TensorLayout* indices,
                    const TensorLayout* values, std::optional<int64_t> columns);

  Csr(const char* op, const TensorLayout& indptr, const TensorLayout* indices,
      std::optional<int64_t> columns);

  int64_t rows;
  int64_t entries;  ///< The length of `indices`, which bounds what is stored; 0 without it.
  IndexRule indptr_rule;
  /// For the stored columns, which are checked after all of indptr, if `checks_columns`.
  IndexRule column_rule;
  bool checks_columns;

  int64_t columns() const { return column_rule.limit; }
};

/// The row that holds a stored entry, by a valid indptr.
TENON_HOST_DEVICE inline int64_t row_of_entry(IndexArray indptr, int64_t rows, int64_t entry) {
  return count_while(rows, [&](int64_t row) { return indptr[row + 1] <= entry; });
}

/// The layout of an optional tensor, or null.
inline const TensorLayout* layout_if_given(const std::optional<ConstTensorND>& tensor) {
  return tensor ? &tensor->layout : nullptr;
}

}  // namespace tenon::detail
