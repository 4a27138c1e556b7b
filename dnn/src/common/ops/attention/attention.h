#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/attending.h"

namespace tenon::detail {

inline constexpr Packing<Attention, AttentionBackward> kAttentionPacking{
    .contiguous = {"lse", "q_lengths", "kv_lengths"}};

template <>
struct Problem<Attention> : Attending {
  using Op = Attention;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  std::array<const TensorLayout*, 4> layouts;  ///< Of q, k, v and dst.
};

template <>
struct Problem<AttentionBackward> : Attending {
  using Op = AttentionBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  std::array<const TensorLayout*, 8> layouts;  ///< Of q, k, v and dst, and then of their gradients.
};

}  // namespace tenon::detail
