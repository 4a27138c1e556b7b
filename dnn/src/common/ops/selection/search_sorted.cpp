#include "common/ops/selection/search_sorted.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<SearchSorted>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                   const HintsOf<Op>& hints) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& sorted = in.sorted.layout;
  const TensorLayout& values = in.values.layout;
  const int last = sorted.rank() - 1;
  require(last >= 0, "sorted {} needs an axis to search", sorted);
  require(values.dtype() == sorted.dtype(), "values {} must have the dtype of sorted {}", values,
          sorted);
  require(last == 0 || (values.rank() == sorted.rank() &&
                        values.shape().without(last) == sorted.shape().without(last)),
          "values {} must have the leading axes of sorted {}", values, sorted);
  const bool is_narrow = hints.index.dtype == DType::i32 && fits_32_bits(sorted.shape().back());
  return {{values.shape(), is_narrow ? DType::i32 : DType::i64}};
}

Problem<SearchSorted>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                               const OutputsOf<Op>& /*out*/)
    : dtype(in.sorted.layout.dtype()),
      elements(in.sorted.layout.numel()),
      length(in.sorted.layout.shape().back()),
      count(in.values.layout.numel()),
      per_row(std::max<int64_t>(
          in.sorted.layout.rank() == 1 ? count : in.values.layout.shape().back(), 1)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::SearchSorted>;
