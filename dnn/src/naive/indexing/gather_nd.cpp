#include "common/indexing/gather_nd.h"

#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void gather_nd(const Call<GatherND>& call) {
  const ConstTensorND& src = call.in.src;
  const ConstTensorND& index = call.in.index;
  const TensorND& dst = call.out.dst;
  const int tuple_axes = index.layout.rank() - 1;
  const int64_t arity = index.layout.shape().back();

  // The element of src that an element of dst takes, unless its tuple points outside.
  const auto source_of = [&](const Dims& to) -> std::optional<Dims> {
    Dims from(to.first(call.param.batch_dims));
    for (int64_t j = 0; j < arity; ++j) {
      Dims at(to.first(tuple_axes));
      at.push_back(j);
      const int64_t extent = src.layout.shape()[from.size()];
      from.push_back(wrapped(load_index(index, at), extent, call.param.bounds));
      if (!is_inside(from.back(), extent)) return std::nullopt;
    }
    return from.append(to.from(tuple_axes));
  };

  fill_with_zeros(dst);
  for_each_index(dst.layout.shape(), [&](const Dims& to) {
    if (const auto from = source_of(to)) copy_element(src, *from, dst, to);
  });
  check_all(call.problem.rule, index);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<GatherND> kernel_table<GatherND, Backend::naive>() {
  static constexpr Kernel<GatherND> kTable[] = {{.name = "naive", .run = naive::gather_nd}};
  return kTable;
}

}  // namespace tenon::detail
