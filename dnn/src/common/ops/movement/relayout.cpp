#include "common/ops/movement/relayout.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<Relayout>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const DType dtype = hints.dst.dtype.value_or(src.dtype());
  return {op.row_major ? TensorLayout(src.shape(), dtype) : src.dense_like(src.shape(), dtype)};
}

Problem<Relayout>::Problem(const Op& /*op*/, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : casts(in.src.layout.dtype() != out.dst.layout.dtype()), transposes(false) {
  if (!casts || out.dst.layout.empty()) return;
  const Strided from = StridedPair::for_copy(in.src.layout, out.dst.layout).src;
  transposes = from.finest_axis() != from.rank() - 1;
}

void copy_by_repacking(const Call<Relayout>& call) {
  const bool in_place = call.in.src.data == call.out.dst.data;
  if (!in_place) call.device.repack(call.in.src, call.out.dst);
}

Mapping mapping_of(const Call<Relayout>& call) {
  const DType from = call.in.src.layout.dtype();
  const DType to = call.out.dst.layout.dtype();
  // f32 holds every integer of 16 bits, so those can round through it.
  const bool to_float = !is_float(from) && is_float(to) && (!is_half(to) || size_of(from) <= 2);
  return {
      Elemwise::Mode::identity, compute_dtype(to_float ? to : from), {call.in.src}, call.out.dst};
}

auto Problem<Concat>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  require(!in.src.empty(), "src must hold at least one tensor");
  const TensorLayout& first = in.src[0].layout;
  const int axis = resolve_axis(op.axis, "src[0]", first);
  int64_t extent = 0;
  for (size_t i = 0; i < in.src.size(); ++i) {
    const TensorLayout& part = in.src[i].layout;
    require(part.dtype() == first.dtype() && part.rank() == first.rank() &&
                part.shape().without(axis) == first.shape().without(axis),
            "src[{}] {} may differ from src[0] {} only along axis {}", i, part, first, axis);
    require(!__builtin_add_overflow(extent, part.shape()[axis], &extent),
            "the extents along axis {} overflow 64 bits", axis);
  }
  return {first.dense_like(first.shape().with(axis, extent), first.dtype())};
}

Problem<Concat>::Problem(const Op& op, const InputsOf<Op>& /*in*/, const OutputsOf<Op>& out)
    : axis(resolve_axis(op.axis, "dst", out.dst.layout)) {}

void concat_by_repacking(const Call<Concat>& call) {
  const int axis = call.problem.axis;
  int64_t end = 0;
  for (const ConstTensorND& part : call.in.src) {
    const int64_t begin = std::exchange(end, end + part.layout.shape()[axis]);
    call.device.repack(part, call.out.dst.slice(axis, begin, end));
  }
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Relayout>;
template struct tenon::detail::Defined<tenon::Concat>;
