#include "common/ops/selection/cond_take.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<CondTake>::deduce(const CondTake& op, const InputsOf<CondTake>& in,
                               const HintsOf<CondTake>& hints)
    -> OutputsOf<CondTake, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const TensorLayout& mask = in.mask.layout;
  bool broadcasts = mask.rank() <= src.rank();
  for (int axis = 0; broadcasts && axis < mask.rank(); ++axis) {
    const int64_t extent = mask.shape()[axis];
    broadcasts = extent == 1 || extent == src.shape()[src.rank() - mask.rank() + axis];
  }
  require(broadcasts, "mask {} does not broadcast to src {}", mask, src);
  static_cast<void>(TensorLayout(src.shape(), mask.dtype()));  // It refuses an overflow.

  const int64_t capacity = resolve_capacity(op.capacity, src.numel());
  OutputsOf<CondTake, TensorLayout> out{.values = {{capacity}, src.dtype()},
                                        .count = {{}, DType::i64}};
  if (hints.index) out.index = TensorLayout({capacity}, DType::i64);
  return out;
}

Problem<CondTake>::Problem(const CondTake& /*op*/, const InputsOf<CondTake>& in,
                           const OutputsOf<CondTake>& /*out*/)
    : size(in.src.layout.numel()) {
  if (in.mask.layout.numel() < size) broadcast_bytes = size * in.mask.layout.element_size();
}

ConstTensorND whole_mask(const Call<CondTake>& call, void* room) {
  if (call.problem.size == 0) return call.in.src;
  if (call.problem.broadcast_bytes == 0) return call.in.mask;
  const Shape& shape = call.in.src.layout.shape();
  const TensorND whole(room, {shape, call.in.mask.layout.dtype()});
  call.device.repack(call.in.mask.broadcast(shape), whole);
  return whole;
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CondTake>;
