#include "common/ops/image/resize.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

/// Calls `f(coordinates in src, weight)` for each tap of an element of dst. `at` already has the
/// tap's coordinates before `axis`, and `weight` is the product of the weights for those.
void for_each_resize_tap(const Resampling& plan, const Dims& at,
                         FunctionRef<void(const Dims&, double)> f, int axis = 2,
                         double weight = 1) {
  if (axis == at.size()) return f(at, weight);
  const AxisMap& map = *std::array{&plan.width, &plan.height, &plan.depth}[at.size() - 1 - axis];
  map.axis.for_each_tap(at[axis], [&](int64_t pixel, double factor) {
    if (factor != 0) for_each_resize_tap(plan, at.with(axis, pixel), f, axis + 1, weight * factor);
  });
}

void resize(const Call<Resize>& call) {
  const ConstTensorND& src = call.in.src;
  const TensorND& dst = call.out.dst;
  for_each_index(dst.layout.shape(), [&](const Dims& to) {
    if (call.problem.only_copies) {
      return for_each_resize_tap(call.problem, to, [&](const Dims& from, double /*weight*/) {
        copy_element(src, from, dst, to);
      });
    }
    double sum = 0;
    for_each_resize_tap(call.problem, to, [&](const Dims& from, double weight) {
      sum += weight * load_number(src, from);
    });
    store_as<double>(dst, to, call.problem.dtype == DType::u8 ? rounded_byte(sum) : sum);
  });
}

void resize_backward(const Call<ResizeBackward>& call) {
  fill_with_zeros(call.out.grad_src);
  Totals<double> totals(call.out.grad_src, Reduction::add);
  for_each_index(call.in.grad_dst.layout.shape(), [&](const Dims& from) {
    const double grad = load_number(call.in.grad_dst, from);
    for_each_resize_tap(call.problem, from,
                        [&](const Dims& to, double weight) { totals.fold(to, weight * grad); });
  });
  totals.store();
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Resize> kernel_table<Resize, Backend::naive>() {
  return naive::only_kernel<Resize, naive::resize>;
}

template <>
KernelTable<ResizeBackward> kernel_table<ResizeBackward, Backend::naive>() {
  return naive::only_kernel<ResizeBackward, naive::resize_backward>;
}

}  // namespace tenon::detail
