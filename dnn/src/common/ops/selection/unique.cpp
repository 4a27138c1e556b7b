#include "common/ops/selection/unique.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<Unique>::deduce(const Unique& op, const InputsOf<Unique>& in,
                             const HintsOf<Unique>& /*hints*/) -> OutputsOf<Unique, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const int64_t capacity = resolve_capacity(op.capacity, src.numel());
  return {.values = {{capacity}, src.dtype()},
          .inverse = {{src.numel()}, DType::i64},
          .counts = {{capacity}, DType::i64},
          .count = {{}, DType::i64}};
}

Problem<Unique>::Problem(const Unique& /*op*/, const InputsOf<Unique>& in,
                         const OutputsOf<Unique>& out)
    : Ranking{Lines(out.inverse.layout, 0), in.src.layout.dtype(), KeyOrder::ascending,
              in.src.layout.numel()} {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Unique>;
