#include "common/ops/attention/attention.h"

#include <cmath>

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/dispatch/variants.h"

namespace tenon::detail {
namespace {

void check_options(const Attention& op) {
  require(std::isfinite(op.scale.value_or(1)), "scale = {} must be finite", op.scale);
  require(op.window_left.value_or(0) >= 0, "window_left = {} is negative", op.window_left);
  require(op.window_right.value_or(0) >= 0, "window_right = {} is negative", op.window_right);
  require(op.softcap.value_or(1) > 0 && std::isfinite(op.softcap.value_or(1)),
          "softcap = {} must be finite and more than 0", op.softcap);
  require_within("dropout", op.dropout, 0, 1);
}

void check_documents(const InputsOf<Attention>& in) {
  require(in.q_offsets || !in.kv_offsets, "kv_offsets needs q_offsets");
  if (!in.q_offsets) return;
  const TensorLayout& q = in.q.layout;
  const TensorLayout& k = in.k.layout;
  const int64_t documents = Segments::count_of("q_offsets", in.q_offsets->layout);
  require(q.shape()[0] == 1, "with q_offsets, q {} must have a batch of 1", q);
  require(!in.q_lengths && !in.kv_lengths, "lengths cannot be given with offsets");
  require_like("kv_offsets", in.kv_offsets, {documents + 1}, {DType::i32, DType::i64});
  require(in.kv_offsets || q.shape()[2] == k.shape()[2],
          "q {} and k {} differ in time, so kv_offsets is needed", q, k);
  require_countable({documents + 2, q.shape()[1]});
}

Attention forward_of(const AttentionBackward& op) {
  return {op.scale,        op.causal,  op.alignment, op.window_left,
          op.window_right, op.softcap, op.dropout,   op.seed};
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
  const DType wide = wide_dtype(q.dtype());
  require_broadcast("mask", in.mask, scores_shape(in), {q.dtype(), wide});
  require_broadcast("alibi_slopes", in.alibi_slopes, {q.shape()[0], heads}, {q.dtype(), wide});
  require_like("sinks", in.sinks, {heads}, {q.dtype(), wide});
  require_scalar("offset", in.offset, {DType::i64});
  require_like("q_lengths", in.q_lengths, {q.shape()[0]}, {DType::i32, DType::i64});
  require_like("kv_lengths", in.kv_lengths, {q.shape()[0]}, {DType::i32, DType::i64});
  check_documents(in);
  check_options(op);
  return {q.dense_like(q.shape().with(3, value_width), q.dtype()),
          TensorLayout(q.shape().without(3), wide)};
}

Problem<Attention>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Attending(op, in), layouts{&in.q.layout, &in.k.layout, &in.v.layout, &out.dst.layout} {}

auto Problem<AttentionBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                        const HintsOf<Op>& hints) -> OutputsOf<Op, TensorLayout> {
  const auto [dst, lse] =
      Problem<Attention>::deduce(forward_of(op), inputs_as<Attention, Op>(in), {});
  require_like("grad_dst", in.grad_dst, dst.shape(), {dst.dtype()});
  require_like("dst", in.dst, dst.shape(), {dst.dtype()});
  require_like("lse", in.lse, lse.shape(), {lse.dtype()});
  const auto like = [](const TensorLayout& layout) {
    return layout.dense_like(layout.shape(), layout.dtype());
  };
  const auto if_wanted = [](const char* name, const std::optional<ConstTensorND>& input,
                            bool is_wanted) -> std::optional<TensorLayout> {
    if (!is_wanted) return std::nullopt;
    if (!input) fail("grad_{} needs {}", name, name);
    return TensorLayout(input->layout.shape(), input->layout.dtype());
  };
  return {like(in.q.layout), like(in.k.layout), like(in.v.layout),
          if_wanted("mask", in.mask, hints.grad_mask.has_value()),
          if_wanted("sinks", in.sinks, hints.grad_sinks.has_value())};
}

Problem<AttentionBackward>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Attending(forward_of(op), inputs_as<Attention, Op>(in)),
      layouts{&in.q.layout,       &in.k.layout,       &in.v.layout,       &in.dst.layout,
              &out.grad_q.layout, &out.grad_k.layout, &out.grad_v.layout, &in.grad_dst.layout} {
  if (out.grad_mask) {
    const Shape& shape = out.grad_mask->layout.shape();
    grad_mask = out.grad_mask->broadcast(Shape::filled(4 - shape.size(), 1).append(shape.from(0)));
  }
  if (out.grad_sinks) grad_sinks = out.grad_sinks->broadcast({1, 1, heads}).permute({0, 2, 1});
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Attention>;
template struct tenon::detail::Defined<tenon::AttentionBackward>;
