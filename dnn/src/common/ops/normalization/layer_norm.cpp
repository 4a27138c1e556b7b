#include "common/ops/normalization/layer_norm.h"

#include "common/dispatch/define.h"

namespace tenon::detail {
namespace {

/// What follows from src, which this checks.
struct RowLayouts {
  TensorLayout like_src, statistics;
  Shape parameters;

  RowLayouts(int given_axis, const TensorLayout& src)
      : like_src(src.dense_like(src.shape(), src.dtype())) {
    const int axis = resolve_axis(given_axis, "src", src);
    require_float("src", src);
    Shape shape = src.shape();
    std::fill(shape.begin() + axis, shape.end(), 1);
    statistics = {shape, wide_dtype(src.dtype())};
    parameters = Shape(src.shape().from(axis));
  }
};

}  // namespace

RowNorm::RowNorm(int given_axis, bool has_mean, const TensorLayout& src)
    : axis(resolve_axis(given_axis, "src", src)), centered(has_mean), dtype(src.dtype()) {
  for (int i = 0; i < src.rank(); ++i) (i < axis ? rows : width) *= src.shape()[i];
}

OutputsOf<LayerNorm, TensorLayout> RowNorm::deduce_forward(const LayerNorm& op,
                                                           const InputsOf<LayerNorm>& in,
                                                           const HintsOf<LayerNorm>& hints) {
  const TensorLayout& src = in.src.layout;
  const RowLayouts layouts(op.axis, src);
  require_within("eps", op.eps, 0);
  require_parameter("weight", in.weight, layouts.parameters, src.dtype());
  require_parameter("bias", in.bias, layouts.parameters, src.dtype());
  require_like("residual", in.residual, src.shape(), {src.dtype(), wide_dtype(src.dtype())});
  require(!hints.sum || in.residual, "sum needs a residual");
  return {layouts.like_src, layouts.statistics, layouts.statistics,
          hints.sum ? std::optional(src.dense_like(src.shape(), in.residual->layout.dtype()))
                    : std::nullopt};
}

OutputsOf<LayerNormBackward, TensorLayout> RowNorm::deduce_backward(
    int given_axis, bool has_mean, const InputsOf<LayerNormBackward>& in,
    const HintsOf<LayerNormBackward>& hints) {
  const TensorLayout& src = in.src.layout;
  const RowLayouts layouts(given_axis, src);
  const TensorLayout& statistics = layouts.statistics;
  const DType given = in.grad_dst.layout.dtype();
  require_like("grad_dst", in.grad_dst, src.shape(),
               {wide_dtype(given) == src.dtype() ? given : src.dtype()});
  if (has_mean) require_like("mean", in.mean, statistics.shape(), {statistics.dtype()});
  require_like("rstd", in.rstd, statistics.shape(), {statistics.dtype()});
  require_like("grad_sum", in.grad_sum, src.shape(), {src.dtype()});
  OutputsOf<LayerNormBackward, TensorLayout> out{layouts.like_src};
  deduce_parameter_gradients(in, hints, layouts.parameters, out);
  return out;
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::LayerNorm>;
template struct tenon::detail::Defined<tenon::LayerNormBackward>;
template struct tenon::detail::Defined<tenon::RmsNorm>;
template struct tenon::detail::Defined<tenon::RmsNormBackward>;
