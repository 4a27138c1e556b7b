#include "common/ops/indexing/nonzero.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

OutputsOf<NonZero, TensorLayout> Problem<NonZero>::deduce(const NonZero& op,
                                                          const InputsOf<NonZero>& in,
                                                          const HintsOf<NonZero>& /*hints*/) {
  const TensorLayout& src = in.src.layout;
  require(is_index(op.index_dtype), "index_dtype = {} must be i32 or i64", op.index_dtype);
  if (op.index_dtype == DType::i32) {
    for (const int64_t extent : src.shape()) {
      require(extent <= INT32_MAX, "extent {} of src {} does not fit index_dtype i32", extent, src);
    }
    require(op.fill_value >= INT32_MIN && op.fill_value <= INT32_MAX,
            "fill_value = {} does not fit index_dtype i32", op.fill_value);
  }
  const int64_t capacity = resolve_capacity(op.capacity, src.numel());

  const Shape shape = op.order == CoordinateOrder::by_element ? Shape{capacity, src.rank()}
                                                              : Shape{src.rank(), capacity};
  return {.index = {shape, op.index_dtype}, .count = {{}, DType::i64}};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::NonZero>;
