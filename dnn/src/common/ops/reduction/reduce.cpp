#include "common/ops/reduction/reduce.h"

#include "common/dispatch/define.h"

namespace tenon::detail {
namespace {

void require_terms(Reduce::Mode mode, const TensorLayout& src, AxisSet axes) {
  if (mode != Reduce::Mode::max && mode != Reduce::Mode::min) return;
  for (int axis = 0; axis < src.rank(); ++axis) {
    require(!axes[axis] || src.shape()[axis] > 0, "axis {} of src {} is empty, and so has no {}",
            axis, src, mode);
  }
}

DType reduced_dtype(Reduce::Mode mode, DType src, std::optional<DType> wanted) {
  using enum Reduce::Mode;
  if (mode == any || mode == all) return DType::boolean;
  const DType widest = is_float(src) ? wide_dtype(src) : DType::i64;
  const bool counts = src == DType::boolean && mode != max && mode != min;
  return wanted == widest || counts ? widest : src;
}

}  // namespace

auto Problem<Reduce>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  using enum Reduce::Mode;
  const TensorLayout& src = in.src.layout;
  const AxisSet axes = resolve_axes(op.axes, "src", src);
  require(is_float(src.dtype()) || (op.mode != mean && op.mode != log_sum_exp),
          "mode {} takes floats, not src {}", op.mode, src);
  require_terms(op.mode, src, axes);
  const auto wanted = in.addend ? in.addend->layout.dtype() : hints.dst.dtype;
  const TensorLayout dst =
      deduce_dst(src, axes, op.keepdims, reduced_dtype(op.mode, src.dtype(), wanted));
  if (in.addend) {
    require(op.mode == sum || op.mode == mean || op.mode == sum_of_squares,
            "mode {} takes no addend", op.mode);
    require_like("addend", in.addend, dst.shape(), {dst.dtype()});
  }
  return {dst};
}

Problem<Reduce>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Reducing(op.mode, in.src.layout, resolve_axes(op.axes, "src", in.src.layout),
               out.dst.layout) {
  has_addend = in.addend.has_value();
}

auto Problem<ReduceBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                     const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const AxisSet axes = resolve_axes(op.axes, "src", src);
  require(op.mode != Reduce::Mode::any && op.mode != Reduce::Mode::all, "mode {} has no gradient",
          op.mode);
  require_float("src", src);
  require_terms(op.mode, src, axes);
  require_like("grad_dst", in.grad_dst,
               Folding::deduce_dst(src, axes, op.keepdims, src.dtype()).shape(),
               {src.dtype(), wide_dtype(src.dtype())});
  return {src.dense_like(src.shape(), src.dtype())};
}

Problem<ReduceBackward>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
    : mode(op.mode),
      axes(resolve_axes(op.axes, "src", in.src.layout)),
      src(in.src.layout),
      grad_dst(in.grad_dst.layout.reshape(
          Folding::deduce_dst(src, axes, /*keepdims=*/true, src.dtype()).shape())) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Reduce>;
template struct tenon::detail::Defined<tenon::ReduceBackward>;
