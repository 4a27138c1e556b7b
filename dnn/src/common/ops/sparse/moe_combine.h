#pragma once

#include "common/dispatch/kernel.h"
#include "common/math/float_array.h"
#include "common/plans/index_rule.h"
#include "tenon/ops/moe.h"

namespace tenon::detail {

/// MoeCombine in either direction.
struct Combining {
  Combining(const char* op, const TensorLayout& src, const TensorLayout& places)
      : rows(src.shape()[0]),
        width(src.shape()[1]),
        tokens(places.shape()[0]),
        k(places.shape()[1]),
        dtype(src.dtype()),
        place_rule(IndexRule::of_positions(op, "places", places, "src", src)) {}

  int64_t rows, width, tokens, k;
  DType dtype;
  IndexRule place_rule;
};

template <>
struct Problem<MoeCombine> : Combining {
  using Op = MoeCombine;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<MoeCombineBackward> : Combining {
  using Op = MoeCombineBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  IndexRule token_rule;
};

/// The gate with which a token has used a row.
template <class W>
TENON_HOST_DEVICE W gate_of(int64_t row, int64_t token, int64_t k, IndexArray places,
                            ConstFloatArray gates) {
  W gate = 0;
  for (int64_t i = token * k; i < (token + 1) * k; ++i) {
    if (places[i] == row) gate += gates.get<W>(i);
  }
  return gate;
}

inline constexpr Packing<MoeCombine, MoeCombineBackward> kCombiningPacking{
    .contiguous = {"src", "places", "tokens", "gates", "dst", "grad_dst", "grad_src",
                   "grad_gates"}};

}  // namespace tenon::detail
