#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/index_rule.h"
#include "tenon/ops/moe.h"

namespace tenon::detail {

/// MoeRoute in either direction.
struct Routing {
  /// Added to the sum of sigmoids, which may all underflow.
  static constexpr double kLeastSum = 1e-20;

  int64_t tokens, experts, k;
  bool is_softmax, renormalize;
  DType dtype;
};

template <>
struct Problem<MoeRoute> : Routing {
  using Op = MoeRoute;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<MoeRouteBackward> : Routing {
  using Op = MoeRouteBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  IndexRule rule;
};

inline constexpr Packing<MoeRoute, MoeRouteBackward> kRoutingPacking{
    .contiguous = {"logits", "gates", "experts", "tokens", "places", "offsets", "grad_gates",
                   "grad_logits"}};

}  // namespace tenon::detail
