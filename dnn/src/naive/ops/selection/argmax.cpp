#include "common/ops/selection/argmax.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

template <class Op>
void find_extreme(const Call<Op>& call) {
  const ConstTensorND& src = call.in.src;
  const int axis = call.problem.axis;
  visit_number(src.layout.dtype(), [&]<class Number>(Number) {
    for_each_line(src.layout, axis, [&](const Dims& line) {
      int64_t position = 0;
      auto best = load_as<Number>(src, line);
      for (int64_t j = 1; j < src.layout.shape()[axis] && !std::isnan(best); ++j) {
        const auto value = load_as<Number>(src, line.with(axis, j));
        if (std::isnan(value) || (std::is_same_v<Op, Argmax> ? value > best : value < best)) {
          best = value;
          position = j;
        }
      }
      store_index(call.out.index, call.param.keepdims ? line : line.without(axis), position);
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Argmax> kernel_table<Argmax, Backend::naive>() {
  return naive::only_kernel<Argmax, naive::find_extreme>;
}

template <>
KernelTable<Argmin> kernel_table<Argmin, Backend::naive>() {
  return naive::only_kernel<Argmin, naive::find_extreme>;
}

}  // namespace tenon::detail
