#include "common/ops/random/sample.h"
#include <numbers>
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<Sample>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& logits = in.logits.layout;
  require_within("temperature", op.temperature, 0);
  require(op.top_k.value_or(1) >= 1, "top_k = {} must be at least 1", op.top_k);
  require_within("top_p", op.top_p, 0, 1);
  require_within("min_p", op.min_p, 0, 1);
  require_float("logits", logits);
  require(logits.rank() > 0 && fits_32_bits(logits.shape().back()),
          "logits {} needs a last axis of fewer than 2^31 elements", logits);
  require_scalar("offset", in.offset, {DType::i64});
  return {{logits.shape().without(logits.rank() - 1), DType::i64}};
}

Problem<Sample>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Sampling() {
  // Keeping the factor normal and finite keeps its product with any gap from being NaN.
  constexpr double kLeast = std::numeric_limits<float>::min();
  constexpr double kMost = std::numeric_limits<float>::max();
  rows = out.index.layout.numel();
  length = in.logits.layout.shape().back();
  dtype = in.logits.layout.dtype();
  is_greedy = op.temperature == 0;
  halvings_per_gap =
      static_cast<float>(std::clamp(std::numbers::log2e / std::abs(op.temperature), kLeast, kMost));
  top_k = is_greedy ? length : std::min(op.top_k.value_or(length), length);
  top_p = is_greedy ? 1 : op.top_p;
  const double widest =
      is_greedy ? 0 : std::min(std::abs(op.temperature * std::log(op.min_p)), kMost);
  last_limit = same_bits<int32_t>(static_cast<float>(widest));
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Sample>;
