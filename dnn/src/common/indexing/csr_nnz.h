#pragma once

#include <optional>

#include "common/index_rule.h"
#include "common/kernel.h"
#include "tenon/ops/csr_nnz.h"

namespace tenon::detail {

template <>
struct Problem<CsrNnz> {
  static OutputsOf<CsrNnz, TensorLayout> deduce(const CsrNnz& op, const InputsOf<CsrNnz>& in,
                                                const HintsOf<CsrNnz>& hints);
  Problem(const CsrNnz& op, const InputsOf<CsrNnz>& in, const OutputsOf<CsrNnz>& out);

  enum class Per { matrix, column, row };

  Per per;
  int64_t rows;
  int64_t entries;  ///< The length of `indices`, which bounds what is stored; 0 without it.
  IndexRule indptr_rule;
  /// Set if the stored columns are to be checked. They are checked after all of indptr.
  std::optional<IndexRule> column_rule;

  int64_t columns() const { return column_rule ? column_rule->limit : 0; }
};

}  // namespace tenon::detail
