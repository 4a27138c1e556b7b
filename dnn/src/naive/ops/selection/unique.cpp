#include "common/ops/selection/unique.h"

#include "common/plans/strided.h"
#include "naive/ops/selection/sorted.h"

namespace tenon::detail {
namespace naive {
namespace {

/// For each distinct value, in order, the flat positions at which it occurs.
Scratch<Scratch<int64_t>> occurrences(const ConstTensorND& src) {
  Scratch<Scratch<int64_t>> groups;
  visit_number(src.layout.dtype(), [&]<class Number>(Number) {
    Scratch<Number> values;
    for_each_index(src.layout.shape(),
                   [&](const Dims& at) { values.push_back(load_as<Number>(src, at)); });
    for (const int64_t position : sorted_positions(values, /*descending=*/false)) {
      if (groups.empty() || is_less(values[groups.back()[0]], values[position])) {
        groups.emplace_back();
      }
      groups.back().push_back(position);
    }
  });
  return groups;
}

void unique(const Call<Unique>& call) {
  const ConstTensorND& src = call.in.src;
  const auto groups = occurrences(src);
  call.size_outputs([&] { return std::ssize(groups); });

  fill_with_zeros(call.out.values);
  fill_with_zeros(call.out.counts);
  for (int64_t i = 0; i < std::ssize(groups); ++i) {
    for (const int64_t position : groups[i]) store_index(call.out.inverse, {position}, i);
    if (i >= call.out.values.layout.numel()) continue;
    copy_element(src, unravel(groups[i][0], src.layout.shape()), call.out.values, {i});
    store_index(call.out.counts, {i}, std::ssize(groups[i]));
  }
  store_index(call.out.count, {}, std::ssize(groups));
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Unique> kernel_table<Unique, Backend::naive>() {
  return naive::only_kernel<Unique, naive::unique>;
}

}  // namespace tenon::detail
