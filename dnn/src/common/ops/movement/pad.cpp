#include "common/ops/movement/pad.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/math/numbers.h"
#include "common/plans/image_order.h"

namespace tenon::detail {
namespace {

/// This keeps the arithmetic of PadAxis within 64 bits.
constexpr int64_t kPadLimit = int64_t{1} << 60;

/// A list of amounts, with one for each axis of a tensor.
Dims amounts_for(const char* list, const Dims& given, const char* name,
                 const TensorLayout& layout) {
  require(given.size() <= layout.rank(), "{} = {} has more axes than {} {}", list, given, name,
          layout);
  for (const int64_t amount : given)
    require(amount > -kPadLimit && amount < kPadLimit, "{} = {} must lie within 2^60", list, given);
  return Dims::filled(layout.rank() - given.size(), 0).append(given.from(0));
}

/// Whether cropping leaves an element.
bool keeps_any(int64_t extent, int64_t before, int64_t after) {
  return extent + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) > 0;
}

/// Checks the parameters against a tensor, which is the padded one for a gradient.
template <class Op>
PadAxes pad_axes(const Op& op, const char* name, const TensorLayout& layout) {
  const Dims before = amounts_for("before", op.before, name, layout);
  const Dims after = amounts_for("after", op.after, name, layout);
  PadAxes axes{};
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int64_t given = layout.shape()[axis];
    require(given < kPadLimit, "axis {} of {} {} has 2^60 elements or more", axis, name, layout);
    const int64_t extent = std::is_same_v<Op, Pad> ? given : given - before[axis] - after[axis];
    require(extent >= 0 && extent + before[axis] + after[axis] >= 0,
            "the amounts {} and {} do not suit axis {} of {} {}", before[axis], after[axis], axis,
            name, layout);
    const bool repeats = op.mode != Pad::Mode::constant && (before[axis] > 0 || after[axis] > 0);
    require(!repeats || keeps_any(extent, before[axis], after[axis]),
            "mode {} has nothing to repeat on axis {} of {} {}", op.mode, axis, name, layout);
    axes[axis] = {op.mode, extent, before[axis], after[axis]};
  }
  return axes;
}

/// `extent` picks that of src or that of dst.
TensorLayout layout_after(const TensorLayout& given, const PadAxes& axes,
                          int64_t PadAxis::*extent) {
  Shape shape;
  for (int axis = 0; axis < given.rank(); ++axis) shape.push_back(axes[axis].*extent);
  return image_like(given, shape, given.dtype());
}

PadAxis unpadded_axis(int64_t extent) { return {Pad::Mode::constant, extent, 0, 0}; }
bool is_unpadded(const PadAxis& axis) { return axis.before == 0 && axis.after() == 0; }

/// Takes the last axis into `inner`, if it is short and has no padding. Where the padding before it
/// is constant, positions need not be told apart, and it is merged into that axis.
void absorb_last_axis(PadPlan& plan) {
  constexpr int64_t kLongestInner = 1024;
  if (plan.rank < 2 || !is_unpadded(plan.last())) return;
  const int64_t inner = plan.last().extent;
  PadAxis& outer = plan.axes[plan.rank - 2];
  if (outer.mode == Pad::Mode::constant) {
    outer = {outer.mode, outer.extent * inner, outer.before * inner, outer.after() * inner};
    --plan.rank;
  } else if (inner <= kLongestInner) {
    plan.inner = inner;
    --plan.rank;
  }
}

/// The layouts are those that kPadPacking asks for.
PadPlan plan_of(const PadAxes& axes, const TensorLayout& src, const TensorLayout& dst) {
  PadPlan plan{.rank = 2, .dtype = src.dtype()};
  // No memory is this large, so only a query can have such a plan.
  if (std::max(src.numel(), dst.numel()) >= kPadLimit) return plan;
  const auto is_used = [](const PadAxis& axis) {
    return keeps_any(axis.extent, axis.before, axis.after());
  };
  if (!std::ranges::all_of(axes, is_used)) {
    plan.axes[1] = {Pad::Mode::constant, 0, 0, dst.numel()};
    return plan;
  }
  const bool has_channels_last = !src.is_contiguous() || !dst.is_contiguous();
  plan.rank = 0;
  for (int i = 0; i < src.rank(); ++i) {
    const PadAxis& axis = axes[!has_channels_last || i == 0 ? i : i == src.rank() - 1 ? 1 : i + 1];
    if (plan.rank > 0 && is_unpadded(axis) && is_unpadded(plan.last())) {
      plan.axes[plan.rank - 1] = unpadded_axis(plan.last().extent * axis.extent);
    } else {
      plan.axes[plan.rank++] = axis;
    }
  }
  absorb_last_axis(plan);
  for (; plan.rank < 2; ++plan.rank) plan.axes[1] = std::exchange(plan.axes[0], {});
  return plan;
}

}  // namespace

auto Problem<Pad>::deduce(const Pad& op, const InputsOf<Pad>& in, const HintsOf<Pad>& /*hints*/)
    -> OutputsOf<Pad, TensorLayout> {
  return {layout_after(in.src.layout, pad_axes(op, "src", in.src.layout), &PadAxis::padded)};
}

Problem<Pad>::Problem(const Pad& op, const InputsOf<Pad>& in, const OutputsOf<Pad>& out)
    : axes(pad_axes(op, "src", in.src.layout)), plan(plan_of(axes, in.src.layout, out.dst.layout)) {
  visit_element(plan.dtype, [&]<class T>(T) {
    std::array<T, 8 / sizeof(T)> elements;
    elements.fill(cast<T>(op.value));
    plan.constant = same_bits<uint64_t>(elements);
  });
}

auto Problem<PadBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                  const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& grad_dst = in.grad_dst.layout;
  require_float("grad_dst", grad_dst);
  return {layout_after(grad_dst, pad_axes(op, "grad_dst", grad_dst), &PadAxis::extent)};
}

Problem<PadBackward>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : axes(pad_axes(op, "grad_dst", in.grad_dst.layout)),
      only_moves(in.grad_dst.layout.empty() || out.grad_src.layout.empty() ||
                 std::ranges::all_of(
                     axes, [](const PadAxis& axis) { return axis.mode == Pad::Mode::constant; })) {
  if (!only_moves) {
    plan = plan_of(axes, out.grad_src.layout, in.grad_dst.layout);
    return;
  }
  PadAxes opposite = axes;
  for (PadAxis& axis : opposite)
    axis = {Pad::Mode::constant, axis.padded, -axis.before, -axis.after()};
  plan = plan_of(opposite, in.grad_dst.layout, out.grad_src.layout);
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Pad>;
template struct tenon::detail::Defined<tenon::PadBackward>;
