#pragma once

#include "common/dispatch/kernel.h"
#include "tenon/ops/nonzero.h"

namespace tenon::detail {

template <>
struct Problem<NonZero> {
  static OutputsOf<NonZero, TensorLayout> deduce(const NonZero& op, const InputsOf<NonZero>& in,
                                                 const HintsOf<NonZero>& hints);
  Problem(const NonZero& op, const InputsOf<NonZero>& in, const OutputsOf<NonZero>& /*out*/)
      : size(in.src.layout.numel()), by_element(op.order == CoordinateOrder::by_element) {}

  int64_t size;
  bool by_element;

  /// How many results `index` holds. In the exact form that is known only once it is allocated.
  int64_t capacity(const TensorND& index) const { return index.layout.shape()[by_element ? 0 : 1]; }
};

}  // namespace tenon::detail
