#include "common/ops/movement/pad.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

/// The element of src that an element of dst copies, or nothing for the constant.
std::optional<Dims> padded_from(const PadAxes& axes, Dims at) {
  for (int axis = 0; axis < at.size(); ++axis) {
    at[axis] = axes[axis].source(at[axis]);
    if (at[axis] == PadAxis::kNone) return std::nullopt;
  }
  return at;
}

void pad(const Call<Pad>& call) {
  const TensorND& dst = call.out.dst;
  const ConstTensorND constant(&call.problem.plan.constant, {{}, dst.layout.dtype()});
  for_each_index(dst.layout.shape(), [&](const Dims& to) {
    const std::optional<Dims> from = padded_from(call.problem.axes, to);
    from ? copy_element(call.in.src, *from, dst, to) : copy_element(constant, {}, dst, to);
  });
}

void pad_backward(const Call<PadBackward>& call) {
  fill_with_zeros(call.out.grad_src);
  Totals<double> totals(call.out.grad_src, Reduction::add);
  for_each_index(call.in.grad_dst.layout.shape(), [&](const Dims& from) {
    if (const std::optional<Dims> to = padded_from(call.problem.axes, from))
      totals.fold(*to, load_number(call.in.grad_dst, from));
  });
  totals.store();
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Pad> kernel_table<Pad, Backend::naive>() {
  return naive::only_kernel<Pad, naive::pad>;
}

template <>
KernelTable<PadBackward> kernel_table<PadBackward, Backend::naive>() {
  return naive::only_kernel<PadBackward, naive::pad_backward>;
}

}  // namespace tenon::detail
