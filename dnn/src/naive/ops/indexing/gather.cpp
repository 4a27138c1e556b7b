#include "common/ops/indexing/gather.h"

#include "naive/ops/indexing/picked.h"

namespace tenon::detail {
namespace naive {
namespace {

template <class Op>
void gather(const Call<Op>& call) {
  const TensorND& dst = call.out.dst;
  fill_with_zeros(dst);
  for_each_index(dst.layout.shape(), [&](const Dims& to) {
    const auto from = picked(call.param, call.problem.rule, call.in.index, to);
    if (from) copy_element(call.in.src, *from, dst, to);
  });
  check_all(call.problem.rule, call.in.index);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<GatherND> kernel_table<GatherND, Backend::naive>() {
  return naive::only_kernel<GatherND, naive::gather>;
}

template <>
KernelTable<Gather> kernel_table<Gather, Backend::naive>() {
  return naive::only_kernel<Gather, naive::gather>;
}

template <>
KernelTable<GatherElements> kernel_table<GatherElements, Backend::naive>() {
  return naive::only_kernel<GatherElements, naive::gather>;
}

}  // namespace tenon::detail
