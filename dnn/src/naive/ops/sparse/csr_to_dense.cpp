#include "common/ops/sparse/csr_to_dense.h"

#include "naive/numbers.h"
#include "naive/ops/sparse/csr.h"

namespace tenon::detail {
namespace naive {
namespace {

void csr_to_dense(const Call<CsrToDense>& call) {
  const InputsOf<CsrToDense>& in = call.in;
  fill_with_zeros(call.out.dst);
  check_csr(call.problem, in.indptr, in.indices);
  visit_number(in.values.layout.dtype(), [&]<class Number>(Number) {
    Totals<Number> totals(call.out.dst, Reduction::add);
    for_each_entry(in.indptr, [&](int64_t row, int64_t entry) {
      totals.fold({row, load_index(in.indices, {entry})}, load_as<Number>(in.values, {entry}));
    });
    totals.store();
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CsrToDense> kernel_table<CsrToDense, Backend::naive>() {
  return naive::only_kernel<CsrToDense, naive::csr_to_dense>;
}

}  // namespace tenon::detail
