#include "common/indexing/csr_nnz.h"

#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void csr_nnz(const Call<CsrNnz>& call) {
  using Per = Problem<CsrNnz>::Per;
  const Problem<CsrNnz>& problem = call.problem;
  const TensorND& dst = call.out.dst;
  const auto row_start = [&](int64_t row) { return load_index(call.in.indptr, {row}); };
  const auto column_of = [&](int64_t entry) { return load_index(*call.in.indices, {entry}); };
  const auto add = [&](int64_t at, int64_t n) {
    store_index(dst, {at}, load_index(dst, {at}) + n);
  };

  fill_with_zeros(dst);
  check_all(problem.indptr_rule, call.in.indptr);
  const int64_t begin = row_start(0);
  const int64_t end = row_start(problem.rows);
  for (int64_t entry = begin; entry < end && problem.column_rule; ++entry) {
    if (!is_inside(column_of(entry), problem.columns())) {
      throw_index_error({*problem.column_rule, entry, column_of(entry)});
    }
  }

  switch (problem.per) {
    case Per::matrix: add(0, end - begin); break;
    case Per::column:
      for (int64_t entry = begin; entry < end; ++entry) add(column_of(entry), 1);
      break;
    case Per::row:
      for (int64_t row = 0; row < problem.rows; ++row)
        add(row, row_start(row + 1) - row_start(row));
      break;
  }
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CsrNnz> kernel_table<CsrNnz, Backend::naive>() {
  static constexpr Kernel<CsrNnz> kTable[] = {{.name = "naive", .run = naive::csr_nnz}};
  return kTable;
}

}  // namespace tenon::detail
