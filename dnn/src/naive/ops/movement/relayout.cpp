#include "common/ops/movement/relayout.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

void relayout(const Call<Relayout>& call) {
  if (!call.problem.casts) return copy_by_repacking(call);
  const ConstTensorND& src = call.in.src;
  visit_number(src.layout.dtype(), [&]<class Number>(Number) {
    for_each_index(src.layout.shape(),
                   [&](const Dims& at) { store_as(call.out.dst, at, load_as<Number>(src, at)); });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Relayout> kernel_table<Relayout, Backend::naive>() {
  return naive::only_kernel<Relayout, naive::relayout>;
}

template <>
KernelTable<Concat> kernel_table<Concat, Backend::naive>() {
  return naive::only_kernel<Concat, concat_by_repacking>;
}

}  // namespace tenon::detail
