#include "common/ops/movement/fill.h"

#include "common/math/formulas.h"
#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

void arange(const Call<Arange>& call) {
  const TensorND& dst = call.out.dst;
  visit_number(dst.layout.dtype(), [&]<class Number>(Number) {
    const auto start = cast<Number>(call.param.start);
    const auto step = cast<Number>(call.param.step);
    for (int64_t i = 0; i < dst.layout.numel(); ++i) {
      store_as(dst, {i}, scalar::fma(static_cast<Number>(i), step, start));
    }
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Fill> kernel_table<Fill, Backend::naive>() {
  return naive::only_kernel<Fill, fill_by_repacking>;
}

template <>
KernelTable<Arange> kernel_table<Arange, Backend::naive>() {
  return naive::only_kernel<Arange, naive::arange>;
}

}  // namespace tenon::detail
