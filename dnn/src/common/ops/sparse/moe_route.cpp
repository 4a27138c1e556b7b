#include "common/ops/sparse/moe_route.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/math/numbers.h"

namespace tenon::detail {

namespace {

void check_router_logits(const TensorLayout& logits) {
  require_float("logits", logits);
  require_rank("logits", logits, 2);
  // Kernels keep the number of an expert in a float.
  require(logits.shape()[1] <= 1 << 24, "logits {} has more than 2^24 experts", logits);
}

template <class Op>
Routing routing_of(const Op& op, const TensorLayout& logits, int64_t k) {
  return {logits.shape()[0], logits.shape()[1], k, op.gate == MoeRoute::Gate::softmax,
          op.renormalize,    logits.dtype()};
}

}  // namespace

auto Problem<MoeRoute>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& logits = in.logits.layout;
  check_router_logits(logits);
  require(op.k >= 1 && op.k <= logits.shape()[1],
          "k = {} must be from 1 to the {} experts of logits {}", op.k, logits.shape()[1], logits);
  const TensorLayout choices({logits.shape()[0], op.k}, DType::i64);
  return {.gates = {choices.shape(), wide_dtype(logits.dtype())},
          .experts = choices,
          .tokens = {{choices.numel()}, DType::i64},
          .places = choices,
          .offsets = {{logits.shape()[1] + 1}, DType::i64}};
}

Problem<MoeRoute>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
    : Routing(routing_of(op, in.logits.layout, op.k)) {}

auto Problem<MoeRouteBackward>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                       const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& logits = in.logits.layout;
  check_router_logits(logits);
  require_rank("experts", in.experts.layout, 2);
  const Shape choices{logits.shape()[0], in.experts.layout.shape()[1]};
  require_like("experts", in.experts, choices, {DType::i32, DType::i64});
  require(choices[1] >= 1 && choices[1] <= logits.shape()[1],
          "experts {} must choose from 1 to the {} experts of logits {}", in.experts.layout,
          logits.shape()[1], logits);
  require_like("grad_gates", in.grad_gates, choices, {wide_dtype(logits.dtype())});
  return {{logits.shape(), logits.dtype()}};
}

Problem<MoeRouteBackward>::Problem(const Op& op, const InputsOf<Op>& in,
                                   const OutputsOf<Op>& /*out*/)
    : Routing(routing_of(op, in.logits.layout, in.experts.layout.shape()[1])),
      rule(IndexRule::of_positions(Op::signature.name, "experts", in.experts.layout, "logits",
                                   in.logits.layout, 1)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::MoeRoute>;
template struct tenon::detail::Defined<tenon::MoeRouteBackward>;
