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
    const long double count = call.problem.mean ? row_length(in.indptr, row) : 1;
    int64_t column = load_index(in.indices, {entry});
    if (call.param.transpose) std::swap(row, column);
    for_each_index(in.dense.layout.shape().with(0, 1), [&](const Dims& at) {
      const double value = in.values ? load_number(*in.values, {entry, at[1]}) : 1;
      totals.fold(at.with(0, row), value / count * load_number(in.dense, at.with(0, column)));
    });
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
