#include "common/ops/selection/cond_take.h"

#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void cond_take(const Call<CondTake>& call) {
  const ConstTensorND& src = call.in.src;
  const ConstTensorND mask = call.in.mask.broadcast(src.layout.shape());
  call.size_outputs([&] { return count_nonzeros(mask); });

  const TensorND& values = call.out.values;
  const std::optional<TensorND>& index = call.out.index;
  fill_with_zeros(values);
  if (index) fill_with_index(*index, call.param.fill_value);
  int64_t position = 0;
  int64_t count = 0;
  for_each_index(src.layout.shape(), [&](const Dims& at) {
    const bool taken = load_number(mask, at) != 0;
    if (taken && count < values.layout.numel()) {
      copy_element(src, at, values, {count});
      if (index) store_index(*index, {count}, position);
    }
    count += taken ? 1 : 0;
    ++position;
  });
  store_index(call.out.count, {}, count);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<CondTake> kernel_table<CondTake, Backend::naive>() {
  return naive::only_kernel<CondTake, naive::cond_take>;
}

}  // namespace tenon::detail
