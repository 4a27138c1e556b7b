#include "common/ops/selection/search_sorted.h"
#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

void search_sorted(const Call<SearchSorted>& call) {
  const ConstTensorND& sorted = call.in.sorted;
  visit_number(call.problem.dtype, [&]<class Number>(Number) {
    for_each_index(call.in.values.layout.shape(), [&](const Dims& at) {
      const auto value = load_as<Number>(call.in.values, at);
      const int last = sorted.layout.rank() - 1;
      store_index(call.out.index, at, count_while(call.problem.length, [&](int64_t i) {
                    const auto element =
                        load_as<Number>(sorted, last == 0 ? Dims{i} : at.with(last, i));
                    return call.param.right ? !is_less(value, element) : is_less(element, value);
                  }));
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<SearchSorted> kernel_table<SearchSorted, Backend::naive>() {
  return naive::only_kernel<SearchSorted, naive::search_sorted>;
}

}  // namespace tenon::detail
