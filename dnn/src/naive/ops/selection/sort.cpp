#include "common/ops/selection/sort.h"

#include "naive/ops/selection/sorted.h"

namespace tenon::detail {
namespace naive {
namespace {

template <class Op>
void sort(const Call<Op>& call) {
  const ConstTensorND& src = call.in.src;
  const int axis = call.problem.axis;
  visit_number(src.layout.dtype(), [&]<class Number>(Number) {
    for_each_line(src.layout, axis, [&](const Dims& line) {
      Scratch<Number> values(src.layout.shape()[axis]);
      for (int64_t j = 0; j < std::ssize(values); ++j) {
        values[j] = load_as<Number>(src, line.with(axis, j));
      }
      const auto order = sorted_positions(values, call.problem.direction == KeyOrder::descending);
      for (int64_t j = 0; j < call.problem.k; ++j) {
        copy_element(src, line.with(axis, order[j]), call.out.values, line.with(axis, j));
        store_index(call.out.index, line.with(axis, j), order[j]);
      }
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Sort> kernel_table<Sort, Backend::naive>() {
  return naive::only_kernel<Sort, naive::sort>;
}

template <>
KernelTable<TopK> kernel_table<TopK, Backend::naive>() {
  return naive::only_kernel<TopK, naive::sort>;
}

}  // namespace tenon::detail
