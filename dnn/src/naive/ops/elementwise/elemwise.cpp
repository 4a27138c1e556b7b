#include "common/ops/elementwise/elemwise.h"

#include "common/math/mode_formulas.h"
#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

void elemwise(const Call<Elemwise>& call) {
  Mapping mapping = mapping_of(call);
  const Shape& shape = mapping.dst.layout.shape();
  for (Operand& operand : mapping.operands) {
    if (operand.tensor) operand.tensor = operand.tensor->broadcast(shape);
  }
  visit_number(mapping.compute, [&]<class Number>(Number) {
    for_each_index(shape, [&](const Dims& at) {
      const auto value = [&](const Operand& operand) {
        if (operand.tensor) return load_as<Number>(*operand.tensor, at);
        // Comparisons must see the constant that the other backends do.
        if (mapping.compute == DType::f32) return cast<Number>(cast<float>(operand.constant));
        return cast<Number>(operand.constant);
      };
      const auto& [a, b, c] = mapping.operands;
      store_as(mapping.dst, at, scalar::evaluate(mapping.mode, value(a), value(b), value(c)));
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Elemwise> kernel_table<Elemwise, Backend::naive>() {
  return naive::only_kernel<Elemwise, naive::elemwise>;
}

}  // namespace tenon::detail
