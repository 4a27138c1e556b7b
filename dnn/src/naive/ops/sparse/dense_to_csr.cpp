#include "common/ops/sparse/dense_to_csr.h"

#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void dense_to_csr(const Call<DenseToCsr>& call) {
  const ConstTensorND& src = call.in.src;
  call.size_outputs([&] { return count_nonzeros(src); });

  const auto& [indptr, indices, values, total] = call.out;
  const int64_t capacity = values.layout.numel();
  fill_with_index(indices, -1);
  fill_with_zeros(values);
  store_index(indptr, {0}, 0);
  int64_t count = 0;
  for (int64_t row = 0; row < call.problem.rows; ++row) {
    for (int64_t column = 0; column < call.problem.columns; ++column) {
      if (load_number(src, {row, column}) == 0) continue;
      if (count < capacity) {
        store_index(indices, {count}, column);
        copy_element(src, {row, column}, values, {count});
      }
      ++count;
    }
    store_index(indptr, {row + 1}, std::min(count, capacity));
  }
  store_index(total, {}, count);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<DenseToCsr> kernel_table<DenseToCsr, Backend::naive>() {
  return naive::only_kernel<DenseToCsr, naive::dense_to_csr>;
}

}  // namespace tenon::detail
