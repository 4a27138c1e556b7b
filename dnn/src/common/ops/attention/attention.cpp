#include "common/ops/attention/attention.h"

#include <cmath>

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/dispatch/variants.h"

namespace tenon::detail {
namespace {

void require_mask(const TensorLayout& mask, const Shape& scores, DType dtype) {
  require(mask.dtype() == dtype || mask.dtype() == wide_dtype(dtype),
          "mask {} must be a float like q or lse", mask);
  bool fits = mask.rank() <= 4;
  for (int axis = 0; fits && axis < mask.rank(); ++axis) {
    fits = mask.shape()[axis] == 1 || mask.shape()[axis] == scores[4 - mask.rank() + axis];
  }
  require(fits, "mask {} does not broadcast to {}", mask, scores);
  mask.broadcast(scores);  // It must not overflow.
}

}  // namespace

auto Problem<Attention>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& q = in.q.layout;
  const TensorLayout& k = in.k.layout;
  require_rank("q", q, 4);
  require_rank("k", k, 4);
  require_rank("v", in.v.layout, 4);
  require_float("q", q);
  const int64_t heads = q.shape()[1];
  const int64_t kv_heads = k.shape()[1];
  const int64_t value_width = in.v.layout.shape()[3];
  require_like("k", in.k, k.shape().with(0, q.shape()[0]).with(3, q.shape()[3]), {q.dtype()});
  require_like("v", in.v, k.shape().with(3, value_width), {q.dtype()});
  require(kv_heads == 0 ? heads == 0 : heads % kv_heads == 0,
          "the {} heads of k {} do not divide the {} of q {}", kv_heads, k, heads, q);
  // Or tensors without elements could ask for any amount of work.
  require(q.shape()[3] > 0 || value_width > 0, "k {} and v {} cannot both have a dim of 0", k,
          in.v.layout);
  if (in.mask) require_mask(in.mask->layout, scores_shape(in), q.dtype());
  require_like("q_lengths", in.q_lengths, {q.shape()[0]}, {DType::i32, DType::i64});
  require_like("kv_lengths", in.kv_lengths, {q.shape()[0]}, {DType::i32, DType::i64});
  require(std::isfinite(op.scale.value_or(1)), "scale = {} must be finite", op.scale);
  return {q.dense_like(q.shape().with(3, value_width), q.dtype()),
          TensorLayout(q.shape().without(3), wide_dtype(q.dtype()))};
}

Problem<Attention>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Attending(op, in), layouts{&in.q.layout, &in.k.layout, &in.v.layout, &out.dst.layout} {}

auto Problem<AttentionBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                        const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const auto [dst, lse] =
      Problem<Attention>::deduce({op.scale, op.causal}, inputs_as<Attention, Op>(in), {});
  require_like("grad_dst", in.grad_dst, dst.shape(), {dst.dtype()});
  require_like("dst", in.dst, dst.shape(), {dst.dtype()});
  require_like("lse", in.lse, lse.shape(), {lse.dtype()});
  const auto like = [](const TensorLayout& layout) {
    return layout.dense_like(layout.shape(), layout.dtype());
  };
  return {like(in.q.layout), like(in.k.layout), like(in.v.layout)};
}

Problem<AttentionBackward>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Attending({op.scale, op.causal}, inputs_as<Attention, Op>(in)),
      layouts{&in.q.layout,       &in.k.layout,       &in.v.layout,       &in.dst.layout,
              &out.grad_q.layout, &out.grad_k.layout, &out.grad_v.layout, &in.grad_dst.layout} {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Attention>;
template struct tenon::detail::Defined<tenon::AttentionBackward>;
