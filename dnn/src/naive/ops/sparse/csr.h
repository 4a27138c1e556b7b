#pragma once

#include "common/ops/sparse/csr.h"
#include "naive/elements.h"

namespace tenon::detail::naive {

/// Calls `f(row, entry)` for each stored entry, by a valid indptr.
template <class F>
void for_each_entry(const ConstTensorND& indptr, F&& f) {
  for (int64_t row = 0; row + 1 < indptr.layout.numel(); ++row) {
    const int64_t end = load_index(indptr, {row + 1});
    for (int64_t entry = load_index(indptr, {row}); entry < end; ++entry) f(row, entry);
  }
}

inline int64_t row_length(const ConstTensorND& indptr, int64_t row) {
  return load_index(indptr, {row + 1}) - load_index(indptr, {row});
}

/// Throws for the first fault of indptr, or else of the stored columns.
inline void check_csr(const Csr& csr, const ConstTensorND& indptr, const ConstTensorND& indices) {
  check_all(csr.indptr_rule, indptr);
  if (!csr.checks_columns) return;
  for_each_entry(indptr, [&](int64_t /*row*/, int64_t entry) {
    const int64_t column = load_index(indices, {entry});
    if (!is_inside(column, csr.columns())) throw_index_error({csr.column_rule, entry, column});
  });
}

}  // namespace tenon::detail::naive
