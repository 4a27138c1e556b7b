#include "common/plans/mapping.h"

namespace tenon::detail {

// It halves the outermost axis that it can, so a piece of a contiguous tensor is contiguous.
void Mapping::for_each_piece(int64_t most, FunctionRef<void(const Mapping&)> f) const {
  if (dst.layout.numel() <= most) return f(*this);
  const Shape& shape = dst.layout.shape();
  const Dims order = dst.layout.axis_order();
  const auto axis = static_cast<int>(
      *std::ranges::find_if(order, [&](int64_t i) { return shape[static_cast<int>(i)] > 1; }));
  const int64_t extent = shape[axis];
  // A cut at a multiple of 16 keeps the second half aligned.
  const int64_t middle = extent >= 32 ? extent / 32 * 16 : extent / 2;
  for (const auto& [begin, end] : {std::pair<int64_t, int64_t>{0, middle}, {middle, extent}}) {
    Mapping half = *this;
    half.dst = dst.slice(axis, begin, end);
    for (Operand& operand : half.operands) {
      if (!operand.tensor) continue;
      const ConstTensorND whole(operand.tensor->data, operand.tensor->layout.broadcast(shape));
      operand.tensor = whole.slice(axis, begin, end);
    }
    half.for_each_piece(most, f);
  }
}

}  // namespace tenon::detail
