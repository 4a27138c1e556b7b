#include "common/ops/indexing/indexing_one_hot.h"

#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

/// Calls `f(place in the table, place in what is picked)` for each index that points inside.
template <class F>
void for_each_pick(const IndexRule& rule, const ConstTensorND& index, F&& f) {
  const int axis = rule.first_axis;
  const int64_t extent = rule.extent(0);
  for_each_index(rule.target_shape.with(axis, 1), [&](const Dims& picked) {
    const int64_t at = wrapped(load_index(index, picked.without(axis)), extent, rule.bounds);
    if (is_inside(at, extent)) f(picked.with(axis, at), picked);
  });
}

void one_hot(const Call<IndexingOneHot>& call) {
  fill_with_zeros(call.out.dst);
  for_each_pick(call.problem.rule, call.in.index, [&](const Dims& from, const Dims& to) {
    copy_element(call.in.src, from, call.out.dst, to);
  });
  check_all(call.problem.rule, call.in.index);
}

void set_one_hot(const Call<IndexingSetOneHot>& call) {
  if (call.out.dst.data != call.in.data.data) copy(call.in.data, call.out.dst);
  check_all(call.problem.rule, call.in.index);
  for_each_pick(call.problem.rule, call.in.index, [&](const Dims& to, const Dims& from) {
    copy_element(call.in.sub, from, call.out.dst, to);
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<IndexingOneHot> kernel_table<IndexingOneHot, Backend::naive>() {
  return naive::only_kernel<IndexingOneHot, naive::one_hot>;
}

template <>
KernelTable<IndexingSetOneHot> kernel_table<IndexingSetOneHot, Backend::naive>() {
  return naive::only_kernel<IndexingSetOneHot, naive::set_one_hot>;
}

}  // namespace tenon::detail
