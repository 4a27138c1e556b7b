#include "common/ops/attention/rope.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/math/numbers.h"

namespace tenon::detail {

auto Problem<Rope>::deduce(const Op& /*op*/, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const TensorLayout& cos = in.cos.layout;
  require_rank("src", src, 4);
  require_float("src", src);
  require_rank("cos", cos, 2);
  require_like("cos", in.cos, cos.shape(), {src.dtype(), wide_dtype(src.dtype())});
  require_like("sin", in.sin, cos.shape(), {cos.dtype()});
  require(cos.shape()[1] <= src.shape()[3] / 2, "cos {} has more pairs than a vector of src {}",
          cos, src);
  require_broadcast("positions", in.positions, {src.shape()[0], src.shape()[2]},
                    {DType::i32, DType::i64});
  require(in.positions || src.shape()[2] <= cos.shape()[0],
          "cos {} has fewer rows than src {} has steps of time", cos, src);
  return {src.dense_like(src.shape(), src.dtype())};
}

Problem<Rope>::Problem(const Op& /*op*/, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : dtype(in.src.layout.dtype()),
      dim(in.src.layout.shape()[3]),
      pairs(in.cos.layout.shape()[1]),
      table_rows(in.cos.layout.shape()[0]),
      src_stride(in.src.layout.strides()[3]),
      dst_stride(out.dst.layout.strides()[3]) {
  const TensorLayout& dst = out.dst.layout;
  Strides by_axis = {0, 0, 1};
  if (in.positions) {
    const TensorLayout& positions = in.positions->layout;
    rule =
        IndexRule::of_positions(Op::signature.name, "positions", positions, "cos", in.cos.layout);
    const Strides strides = positions.broadcast({dst.shape()[0], dst.shape()[2]}).strides();
    by_axis = {strides[0], 0, strides[1]};
  }
  if (dst.empty()) return;
  for (const int64_t position : dst.axis_order()) {
    const auto axis = static_cast<int>(position);
    if (axis == 3) continue;
    of_src.push(dst.shape()[axis], in.src.layout.strides()[axis]);
    of_dst.push(dst.shape()[axis], dst.strides()[axis]);
    of_positions.push(dst.shape()[axis], by_axis[axis]);
  }
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Rope>;
