#include "common/ops/random/permutation.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<Permutation>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  require_scalar("offset", in.offset, {DType::i64});
  require(op.size >= 0, "size = {} is negative", op.size);
  const TensorLayout dst({op.size}, hints.dst.dtype.value_or(DType::i64));
  require_index_dtype("dst", dst);
  require(dst.dtype() == DType::i64 || op.size - 1 <= INT32_MAX, "dst {} cannot hold {}", dst,
          op.size - 1);
  return {dst};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Permutation>;
