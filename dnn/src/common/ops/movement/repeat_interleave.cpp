#include "common/ops/movement/repeat_interleave.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<RepeatInterleave>::deduce(const Op& op, const InputsOf<Op>& in,
                                       const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const int axis = resolve_axis(op.axis, "src", src);
  const int64_t length = src.shape()[axis];
  require_broadcast("repeats", in.repeats, {length}, {DType::i32, DType::i64});
  return {{src.shape().with(axis, resolve_capacity(op.capacity, length)), src.dtype()},
          {{}, DType::i64}};
}

Problem<RepeatInterleave>::Problem(const Op& op, const InputsOf<Op>& in,
                                   const OutputsOf<Op>& /*out*/)
    : axis(resolve_axis(op.axis, "src", in.src.layout)),
      length(in.src.layout.shape()[axis]),
      bytes(in.src.layout.element_size()),
      rule{.op = Op::signature.name,
           .name = "repeats",
           .shape = in.repeats.layout.shape(),
           .kind = IndexRule::Kind::counts,
           .limit = INT64_MAX / std::max<int64_t>(length, 1)},
      step(in.repeats.layout.numel() == 1 ? 0 : 1) {
  const Shape& shape = in.src.layout.shape();
  for (const int64_t extent : shape.first(axis)) outer *= extent;
  for (const int64_t extent : shape.from(axis + 1)) bytes *= extent;
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::RepeatInterleave>;
