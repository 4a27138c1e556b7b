#include "common/ops/reduction/variance.h"

#include "common/dispatch/define.h"

namespace tenon::detail {
namespace {

TensorLayout variance_layout(const Variance& op, const TensorLayout& src, DType dtype) {
  const AxisSet axes = resolve_axes(op.axes, "src", src);
  require_float("src", src);
  require(std::isfinite(op.correction), "correction = {} must be finite", op.correction);
  return Folding::deduce_dst(src, axes, op.keepdims, dtype);
}

Variance forward_of(const VarianceBackward& op) {
  return {op.axes, op.correction, op.keepdims, op.root};
}

}  // namespace

Dispersion::Dispersion(const Variance& op, const TensorLayout& src, const TensorLayout& dst)
    : Folding(src, resolve_axes(op.axes, "src", src), dst),
      estimator{1 / static_cast<double>(terms()),
                1 / std::max(static_cast<double>(terms()) - op.correction, 0.0), op.root},
      dtype(src.dtype()),
      outputs(dst.numel()),
      is_empty(src.empty()) {}

auto Problem<Variance>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const DType own = in.src.layout.dtype();
  const TensorLayout dst = variance_layout(
      op, in.src.layout, hints.dst.dtype == wide_dtype(own) ? wide_dtype(own) : own);
  return {dst, dst};
}

Problem<Variance>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Dispersion(op, in.src.layout, out.dst.layout) {}

auto Problem<VarianceBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                       const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const Shape shape = variance_layout(forward_of(op), src, src.dtype()).shape();
  require_like("grad_dst", in.grad_dst, shape, {src.dtype(), wide_dtype(src.dtype())});
  require_like("grad_mean", in.grad_mean, shape, {src.dtype(), wide_dtype(src.dtype())});
  return {src.dense_like(src.shape(), src.dtype())};
}

Problem<VarianceBackward>::Problem(const Op& op, const InputsOf<Op>& in,
                                   const OutputsOf<Op>& /*out*/)
    : Dispersion(forward_of(op), in.src.layout,
                 TensorLayout(in.grad_dst.layout.shape(), in.grad_dst.layout.dtype())) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Variance>;
template struct tenon::detail::Defined<tenon::VarianceBackward>;
