#include "common/ops/selection/cumsum.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

void cumsum(const Call<Cumsum>& call) {
  const ConstTensorND& src = call.in.src;
  const int axis = call.problem.axis;
  const int64_t length = src.layout.shape()[axis];
  visit_number(src.layout.dtype(), [&]<class Number>(Number) {
    for_each_line(src.layout, axis, [&](const Dims& line) {
      Number sum = 0;
      for (int64_t j = 0; j < length; ++j) {
        const Dims at = line.with(axis, call.param.reverse ? length - 1 - j : j);
        const Number before = sum;
        sum = combine(Reduction::add, sum, load_as<Number>(src, at));
        store_as(call.out.dst, at, call.param.exclusive ? before : sum);
      }
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Cumsum> kernel_table<Cumsum, Backend::naive>() {
  return naive::only_kernel<Cumsum, naive::cumsum>;
}

}  // namespace tenon::detail
