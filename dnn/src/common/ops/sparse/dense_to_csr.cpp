#include "common/ops/sparse/dense_to_csr.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<DenseToCsr>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  require_rank("src", src, 2);
  require(is_index(op.index_dtype), "index_dtype = {} must be i32 or i64", op.index_dtype);
  const int64_t most = op.index_dtype == DType::i32 ? INT32_MAX : INT64_MAX;
  const int64_t capacity = resolve_capacity(op.capacity, std::min(src.numel(), most));
  require(src.shape()[1] <= most, "the columns of src {} do not fit index_dtype i32", src);
  require(capacity <= most, "{} entries do not fit index_dtype i32", capacity);
  require(src.shape()[0] < INT64_MAX, "src {} has too many rows for an indptr", src);
  return {.indptr = {{src.shape()[0] + 1}, op.index_dtype},
          .indices = {{capacity}, op.index_dtype},
          .values = {{capacity}, src.dtype()},
          .count = {{}, DType::i64}};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::DenseToCsr>;
