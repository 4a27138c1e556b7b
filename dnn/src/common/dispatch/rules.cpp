#include "common/dispatch/rules.h"

#include "common/math/numbers.h"

namespace tenon::detail {

void require_within(const char* name, double value, double lowest, double highest) {
  if (value >= lowest && value <= highest) return;
  if (highest < std::numeric_limits<double>::max()) {
    fail("{} = {} must be from {} to {}", name, value, lowest, highest);
  }
  fail("{} = {} must be finite and at least {}", name, value, lowest);
}

void require_like(const char* name, const ConstTensorND& tensor, const Shape& shape,
                  std::initializer_list<DType> dtypes) {
  const TensorLayout& layout = tensor.layout;
  const DType first = *dtypes.begin();
  const DType last = *(dtypes.end() - 1);
  if (layout.shape() == shape && (layout.dtype() == first || layout.dtype() == last)) return;
  fail("{} {} must be {}{}{}", name, layout, first, shape,
       first == last ? "" : text(" or {}{}", last, shape));
}

void require_broadcast(const char* name, const std::optional<ConstTensorND>& tensor,
                       const Shape& shape, std::initializer_list<DType> dtypes) {
  if (!tensor) return;
  const TensorLayout& layout = tensor->layout;
  require_like(name, *tensor, layout.shape(), dtypes);
  const int added = shape.size() - layout.rank();
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < layout.rank(); ++axis)
    fits = layout.shape()[axis] == 1 || layout.shape()[axis] == shape[added + axis];
  require(fits, "{} {} does not broadcast to {}", name, layout, shape);
  layout.broadcast(shape);  // It must not overflow.
}

void require_one_precision(const char* name, std::span<const ConstTensorND> list) {
  for (size_t i = 0; i < list.size(); ++i) {
    const TensorLayout& item = list[i].layout;
    require(is_float(item.dtype()), "{}[{}] {} must be a float", name, i, item);
    require(wide_dtype(item.dtype()) == wide_dtype(list[0].layout.dtype()),
            "{}[{}] {} cannot go with {}[0] {}: all are f64, or none", name, i, item, name,
            list[0].layout);
  }
}

}  // namespace tenon::detail
