#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/sparse/csr.h"
#include "tenon/ops/csr_nnz.h"

namespace tenon::detail {

template <>
struct Problem<CsrNnz> : Csr {
  static OutputsOf<CsrNnz, TensorLayout> deduce(const CsrNnz& op, const InputsOf<CsrNnz>& in,
                                                const HintsOf<CsrNnz>& hints);
  Problem(const CsrNnz& op, const InputsOf<CsrNnz>& in, const OutputsOf<CsrNnz>& out);

  enum class Per { matrix, column, row };
  Per per;
};

}  // namespace tenon::detail
