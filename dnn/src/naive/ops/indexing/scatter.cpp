#include "common/ops/indexing/scatter.h"

#include "naive/numbers.h"
#include "naive/ops/indexing/picked.h"

namespace tenon::detail {
namespace naive {
namespace {

template <class Op>
void scatter(const Call<Op>& call) {
  const IndexRule& rule = call.problem.rule;
  const ConstTensorND& updates = call.in.updates;
  const TensorND& dst = call.out.dst;
  const auto for_each_update = [&](FunctionRef<void(const Dims& from, const Dims& to)> f) {
    for_each_index(updates.layout.shape(), [&](const Dims& from) {
      const auto to = picked(gather_of(call.param), rule, call.in.index, from);
      const int64_t padding = call.problem.padding;
      if (to && (padding < 0 || (*to)[rule.first_axis] != padding)) f(from, *to);
    });
  };

  if (dst.data != call.in.data.data) copy(call.in.data, dst);
  check_all(rule, call.in.index);
  if (call.param.reduction == Reduction::none && updates.layout.dtype() == dst.layout.dtype()) {
    return for_each_update(
        [&](const Dims& from, const Dims& to) { copy_element(updates, from, dst, to); });
  }
  visit_number(dst.layout.dtype(), [&]<class Number>(Number) {
    Totals<Number> totals(dst, call.param.reduction);
    for_each_update(
        [&](const Dims& from, const Dims& to) { totals.fold(to, load_as<Number>(updates, from)); });
    totals.store();
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<ScatterND> kernel_table<ScatterND, Backend::naive>() {
  return naive::only_kernel<ScatterND, naive::scatter>;
}

template <>
KernelTable<Scatter> kernel_table<Scatter, Backend::naive>() {
  return naive::only_kernel<Scatter, naive::scatter>;
}

template <>
KernelTable<ScatterElements> kernel_table<ScatterElements, Backend::naive>() {
  return naive::only_kernel<ScatterElements, naive::scatter>;
}

}  // namespace tenon::detail
