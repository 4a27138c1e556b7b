#pragma once

#include "common/dispatch/kernel.h"
#include "tenon/ops/search_sorted.h"

namespace tenon::detail {

template <>
struct Problem<SearchSorted> {
  using Op = SearchSorted;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  DType dtype;
  int64_t elements;  ///< Of all of `sorted`.
  int64_t length;    ///< Of one of its rows.
  int64_t count;     ///< Of all the values.
  int64_t per_row;   ///< How many of those are looked up in each row. It is at least 1.
};

inline constexpr Packing<SearchSorted> kSearchPacking{.contiguous = {"sorted", "values", "index"}};

}  // namespace tenon::detail
