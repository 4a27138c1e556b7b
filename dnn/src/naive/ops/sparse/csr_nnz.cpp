#include "common/ops/sparse/csr_nnz.h"

#include "naive/ops/sparse/csr.h"

namespace tenon::detail {
namespace naive {
namespace {

void csr_nnz(const Call<CsrNnz>& call) {
  using Per = Problem<CsrNnz>::Per;
  const Problem<CsrNnz>& problem = call.problem;
  const ConstTensorND& indptr = call.in.indptr;
  const ConstTensorND indices = call.in.indices.value_or(ConstTensorND());
  const TensorND& dst = call.out.dst;
  const auto add = [&](int64_t at, int64_t n) {
    store_index(dst, {at}, load_index(dst, {at}) + n);
  };

  fill_with_zeros(dst);
  check_csr(problem, indptr, indices);
  if (problem.per == Per::column) {
    return for_each_entry(
        indptr, [&](int64_t /*row*/, int64_t entry) { add(load_index(indices, {entry}), 1); });
  }
  for (int64_t row = 0; row < problem.rows; ++row) {
    add(problem.per == Per::row ? row : 0, row_length(indptr, row));
  }
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CsrNnz> kernel_table<CsrNnz, Backend::naive>() {
  return naive::only_kernel<CsrNnz, naive::csr_nnz>;
}

}  // namespace tenon::detail
