#include "common/ops/quantization/quantize.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

Levels levels_of_bytes(const char* name, const TensorLayout& layout) {
  require(layout.dtype() == DType::i8 || layout.dtype() == DType::u8, "{} {} must be i8 or u8",
          name, layout);
  return layout.dtype() == DType::i8 ? Levels{INT8_MIN, INT8_MAX} : Levels{0, UINT8_MAX};
}

template <class Op>
Levels levels_of_parameters(const Op& op) {
  // So that f32 holds the difference of any two levels.
  constexpr int64_t kReach = 1 << 23;
  require(-kReach <= op.lowest && op.lowest <= op.highest && op.highest <= kReach,
          "lowest = {} and highest = {} must be in order, and within 2^23 of 0", op.lowest,
          op.highest);
  return {static_cast<float>(op.lowest), static_cast<float>(op.highest), op.by_reciprocal};
}

/// `dst` is the layout of the first output, of which only the dtype is read.
template <class Op>
Quantizing analyse_levels(const Op& op, const InputsOf<Op>& in, const TensorLayout& dst) {
  Quantizing problem(op.axis, op.block_size, in.src.layout, in.scale.layout);
  if constexpr (std::is_same_v<Op, Dequantize>) {
    problem.levels = levels_of_bytes("src", in.src.layout);
    require_float("dst", dst);
    problem.dtype = dst.dtype();
  } else if constexpr (std::is_same_v<Op, Quantize>) {
    problem.levels = levels_of_bytes("dst", dst);
  } else {
    problem.levels = levels_of_parameters(op);
  }
  return problem;
}

void check_zero_point(const std::optional<ConstTensorND>& zero_point, const TensorLayout& scale,
                      bool may_be_float) {
  if (!zero_point) return;
  const TensorLayout& layout = zero_point->layout;
  require(layout.dtype() != DType::boolean && (may_be_float || !is_float(layout.dtype())),
          "zero_point {} must be {}", layout, may_be_float ? "a number" : "an integer");
  require(layout.shape() == scale.shape(), "zero_point {} must have the shape of scale {}", layout,
          scale);
}

/// A scale for each position along `axis`, whose place in memory decides what a row is.
ScaleGroups groups_of_axis(const TensorLayout& src, int axis) {
  int64_t inner = 1;
  for (const int64_t other : src.axis_order())
    inner = other == axis ? 1 : inner * src.shape()[static_cast<int>(other)];
  const int64_t width = src.shape()[axis] * inner;
  const int64_t rows = src.numel() / width;
  return {1, rows, width, rows, inner};
}

ScaleGroups groups_of_blocks(const TensorLayout& src, int axis, int64_t block_size) {
  const int64_t extent = src.shape()[axis];
  const int64_t block = std::min(block_size, extent);
  int64_t inner = 1;
  for (const int64_t other : src.shape().from(axis + 1)) inner *= other;
  const int64_t outer = src.numel() / (extent * inner);
  if (inner > 1) return {outer, extent, inner, block, 1};
  // Without a short block, the ends of the rows do not matter.
  if (extent % block == 0) return {1, 1, src.numel(), 1, block};
  return {1, outer, extent, 1, block};
}

}  // namespace

Quantizing::Quantizing(int given_axis, int64_t given_block_size, const TensorLayout& src,
                       const TensorLayout& scale)
    : dtype(src.dtype()),
      block_size(given_block_size),
      scale_rank(scale.rank()),
      size(src.numel()),
      scale_size(scale.numel()),
      is_row_major(src.is_contiguous()) {
  require(block_size >= 0, "block_size = {} is negative", block_size);
  if (block_size == 0 && scale_rank <= 1 && scale_size == 1) {
    if (size > 0) groups = {1, 1, size, 1, size};
    return;
  }
  axis = resolve_axis(given_axis, "src", src);
  const int64_t extent = src.shape()[axis];
  sharing = block_size > 0 ? Sharing::blocks : Sharing::axis;
  const Shape wanted =
      block_size > 0 ? src.shape().with(axis, ceil_div(extent, block_size)) : Shape{extent};
  require(scale.shape() == wanted, "scale {} must have the shape {}, for {}axis {} of src {}",
          scale, wanted, block_size > 0 ? text("blocks of {} along ", block_size) : "", axis, src);
  if (size > 0)
    groups = block_size > 0 ? groups_of_blocks(src, axis, block_size) : groups_of_axis(src, axis);
}

Dims Quantizing::scale_of(const Dims& at) const {
  if (sharing == Sharing::blocks) return at.with(axis, at[axis] / block_size);
  return Dims::filled(scale_rank, sharing == Sharing::axis ? at[axis] : 0);
}

template <class Op>
auto LevelProblem<Op>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const TensorLayout& scale = in.scale.layout;
  if (!std::is_same_v<Op, Dequantize>) require_float("src", src);
  require_float("scale", scale);
  check_zero_point(in.zero_point, scale, is_one_of<Op, FakeQuantize, FakeQuantizeBackward>);
  const auto like_src = [&](DType as) { return src.dense_like(src.shape(), as); };
  const DType of_zero = in.zero_point ? in.zero_point->layout.dtype() : DType::u8;

  OutputsOf<Op, TensorLayout> out;
  if constexpr (std::is_same_v<Op, Quantize>) {
    out.dst = like_src(hints.dst.dtype.value_or(of_zero == DType::i8 ? DType::i8 : DType::u8));
  } else if constexpr (std::is_same_v<Op, Dequantize>) {
    out.dst = like_src(hints.dst.dtype.value_or(scale.dtype()));
  } else if constexpr (std::is_same_v<Op, FakeQuantize>) {
    out.dst = like_src(src.dtype());
    if (hints.in_range) out.in_range = like_src(DType::boolean);
  } else {
    require_like("grad_dst", in.grad_dst, src.shape(), {src.dtype()});
    require(!hints.grad_zero_point || is_float(of_zero),
            "grad_zero_point needs a float zero_point");
    out.grad_src = like_src(src.dtype());
    if (hints.grad_scale) out.grad_scale.emplace(scale.shape(), scale.dtype());
    if (hints.grad_zero_point) out.grad_zero_point.emplace(scale.shape(), of_zero);
  }
  analyse_levels(op, in, output_fields<Op, TensorLayout>(out)[0][0]);
  return out;
}

template <class Op>
LevelProblem<Op>::LevelProblem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Quantizing(analyse_levels(op, in, output_fields<Op>(out)[0][0].layout)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Quantize>;
template struct tenon::detail::Defined<tenon::Dequantize>;
template struct tenon::detail::Defined<tenon::FakeQuantize>;
template struct tenon::detail::Defined<tenon::FakeQuantizeBackward>;
