#include "common/ops/indexing/count_nonzero.h"

#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void count_nonzero(const Call<CountNonZero>& call) {
  const ConstTensorND& src = call.in.src;
  const TensorND& dst = call.out.dst;
  const AxisSet& reduced = call.problem.axes;
  fill_with_zeros(dst);
  for_each_index(src.layout.shape(), [&](const Dims& from) {
    if (load_number(src, from) == 0) return;
    Dims to;
    for (int axis = 0; axis < from.size(); ++axis) {
      if (!reduced[axis] || call.param.keepdims) to.push_back(reduced[axis] ? 0 : from[axis]);
    }
    store_index(dst, to, load_index(dst, to) + 1);
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CountNonZero> kernel_table<CountNonZero, Backend::naive>() {
  return naive::only_kernel<CountNonZero, naive::count_nonzero>;
}

}  // namespace tenon::detail
