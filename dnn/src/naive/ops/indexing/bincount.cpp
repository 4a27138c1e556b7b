#include "common/ops/indexing/bincount.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

void bincount(const Call<Bincount>& call) {
  fill_with_zeros(call.out.dst);
  check_all(call.problem.rule, call.in.index);
  visit_number(call.out.dst.layout.dtype(), [&]<class Number>(Number) {
    Totals<Number> totals(call.out.dst, Reduction::add);
    for_each_index(call.in.index.layout.shape(), [&](const Dims& at) {
      const int64_t bin = load_index(call.in.index, at);
      if (!is_inside(bin, call.param.bins)) return;
      totals.fold({bin}, call.in.weights ? load_as<Number>(*call.in.weights, at) : 1);
    });
    totals.store();
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Bincount> kernel_table<Bincount, Backend::naive>() {
  return naive::only_kernel<Bincount, naive::bincount>;
}

}  // namespace tenon::detail
