#include "common/ops/attention/rope.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

void rope(const Call<Rope>& call) {
  const InputsOf<Rope>& in = call.in;
  const Problem<Rope>& problem = call.problem;
  const Shape& shape = in.src.layout.shape();
  if (call.out.dst.data != in.src.data) copy(in.src, call.out.dst);
  for_each_index(shape.with(3, problem.pairs), [&](const Dims& at) {
    const int64_t position =
        in.positions ? load_index(in.positions->broadcast({shape[0], shape[2]}), {at[0], at[2]})
                     : at[2];
    if (!is_inside(position, problem.table_rows)) return;
    const int64_t pair = at[3];
    const Dims first = at.with(3, call.param.interleaved ? 2 * pair : pair);
    const Dims second = at.with(3, call.param.interleaved ? 2 * pair + 1 : problem.pairs + pair);
    const double x = load_number(in.src, first);
    const double y = load_number(in.src, second);
    const double cosine = load_number(in.cos, {position, pair});
    const double sine = load_number(in.sin, {position, pair}) * (call.param.inverse ? -1 : 1);
    store_as(call.out.dst, first, x * cosine - y * sine);
    store_as(call.out.dst, second, x * sine + y * cosine);
  });
  if (in.positions) check_all(problem.rule, *in.positions);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Rope> kernel_table<Rope, Backend::naive>() {
  return naive::only_kernel<Rope, naive::rope>;
}

}  // namespace tenon::detail
