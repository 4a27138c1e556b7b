#include "common/ops/indexing/nonzero.h"

#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void nonzero(const Call<NonZero>& call) {
  const ConstTensorND& src = call.in.src;
  call.size_outputs([&] { return count_nonzeros(src); });

  const TensorND index = call.problem.by_element ? call.out.index : call.out.index.permute({1, 0});
  const int64_t capacity = index.layout.shape()[0];
  fill_with_index(index, call.param.fill_value);
  int64_t count = 0;
  for_each_index(src.layout.shape(), [&](const Dims& at) {
    if (load_number(src, at) == 0) return;
    for (int axis = 0; axis < at.size() && count < capacity; ++axis) {
      store_index(index, {count, axis}, at[axis]);
    }
    ++count;
  });
  store_index(call.out.count, {}, count);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<NonZero> kernel_table<NonZero, Backend::naive>() {
  return naive::only_kernel<NonZero, naive::nonzero>;
}

}  // namespace tenon::detail
