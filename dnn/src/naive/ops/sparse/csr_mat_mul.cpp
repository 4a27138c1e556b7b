#include "common/ops/sparse/csr_mat_mul.h"

#include "naive/numbers.h"
#include "naive/ops/sparse/csr.h"

namespace tenon::detail {
namespace naive {
namespace {

void csr_mat_mul(const Call<CsrMatMul>& call) {
  const InputsOf<CsrMatMul>& in = call.in;
  fill_with_zeros(call.out.dst);
  check_csr(call.problem, in.indptr, in.indices);

  // Wider than the widest dtype, since the terms of a mean are rounded too.
  Totals<long double> totals(call.out.dst, Reduction::add);
  for_each_entry(in.indptr, [&](int64_t row, int64_t entry) {
    long double weight = in.values ? load_number(*in.values, {entry}) : 1;
    if (call.problem.mean) weight /= static_cast<long double>(row_length(in.indptr, row));
    int64_t column = load_index(in.indices, {entry});
    if (call.param.transpose) std::swap(row, column);
    for (int64_t j = 0; j < call.problem.width; ++j) {
      totals.fold({row, j}, weight * load_number(in.dense, {column, j}));
    }
  });
  totals.store();
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CsrMatMul> kernel_table<CsrMatMul, Backend::naive>() {
  return naive::only_kernel<CsrMatMul, naive::csr_mat_mul>;
}

}  // namespace tenon::detail
