#include "common/ops/sparse/csr_sampled_mat_mul.h"
#include "naive/numbers.h"
#include "naive/ops/sparse/csr.h"

namespace tenon::detail {
namespace naive {
namespace {

void csr_sampled_mat_mul(const Call<CsrSampledMatMul>& call) {
  const InputsOf<CsrSampledMatMul>& in = call.in;
  const TensorND& values = call.out.values;
  fill_with_zeros(values);
  check_csr(call.problem, in.indptr, in.indices);
  for_each_entry(in.indptr, [&](int64_t row, int64_t entry) {
    const int64_t column = load_index(in.indices, {entry});
    for_each_index(values.layout.shape().with(0, 1), [&](const Dims& head) {
      double sum = 0;
      Dims at = head;
      for (at.push_back(0); at.back() < call.problem.dim; ++at.back())
        sum += load_number(in.a, at.with(0, row)) * load_number(in.b, at.with(0, column));
      store_as(values, head.with(0, entry), sum);
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CsrSampledMatMul> kernel_table<CsrSampledMatMul, Backend::naive>() {
  return naive::only_kernel<CsrSampledMatMul, naive::csr_sampled_mat_mul>;
}

}  // namespace tenon::detail
