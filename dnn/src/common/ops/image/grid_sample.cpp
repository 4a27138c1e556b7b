#include "common/ops/image/grid_sample.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

/// Checks both inputs, and gives the shape of dst.
Shape sampled_shape(const TensorLayout& src, const ConstTensorND& grid) {
  require_rank("src", src, 4);
  require_float("src", src);
  require(src.shape()[2] > 0 && src.shape()[3] > 0, "src {} has no pixels", src);
  require_rank("grid", grid.layout, 4);
  const int64_t rows = grid.layout.shape()[1];
  const int64_t columns = grid.layout.shape()[2];
  require_like("grid", grid, {src.shape()[0], rows, columns, 2},
               {src.dtype(), wide_dtype(src.dtype())});
  return {src.shape()[0], src.shape()[1], rows, columns};
}

Sampling sampling_of(const GridSample& op, const ConstTensorND& src, const ConstTensorND& grid) {
  const Shape& shape = src.layout.shape();
  return {.filter = op,
          .images = shape[0],
          .channels = shape[1],
          .height = shape[2],
          .width = shape[3],
          .points = grid.layout.shape()[1] * grid.layout.shape()[2],
          .dtype = src.layout.dtype(),
          .channels_last = shape[1] == 1 || !src.layout.is_contiguous(),
          .image = src,
          .coordinates = grid};
}

}  // namespace

auto Problem<GridSample>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                 const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  return {src.dense_like(sampled_shape(src, in.grid), src.dtype())};
}

Problem<GridSample>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Sampling(sampling_of(op, in.src, in.grid)) {
  channels_last |= !out.dst.layout.is_contiguous();
  values = out.dst;
}

auto Problem<GridSampleBackward>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                         const HintsOf<Op>& hints) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  require_like("grad_dst", in.grad_dst, sampled_shape(src, in.grid), {src.dtype()});
  OutputsOf<Op, TensorLayout> out;
  if (hints.grad_src) out.grad_src = src.dense_like(src.shape(), src.dtype());
  if (hints.grad_grid) out.grad_grid.emplace(in.grid.layout.shape(), in.grid.layout.dtype());
  return out;
}

Problem<GridSampleBackward>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Sampling(sampling_of({op.mode, op.padding, op.align_corners}, in.src, in.grid)) {
  channels_last |= !in.grad_dst.layout.is_contiguous();
  grad_values = in.grad_dst;
  grad_image = out.grad_src;
  grad_coordinates = out.grad_grid;
  if (out.grad_src) channels_last |= !out.grad_src->layout.is_contiguous();
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::GridSample>;
template struct tenon::detail::Defined<tenon::GridSampleBackward>;
