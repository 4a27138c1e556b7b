#include "common/ops/sparse/csr_sampled_mat_mul.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<CsrSampledMatMul>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                       const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& a = in.a.layout;
  const TensorLayout& b = in.b.layout;
  check(in.indptr.layout, &in.indices.layout, nullptr, std::nullopt);
  require_float("a", a);
  require(a.rank() == 2 || a.rank() == 3, "a {} must have rank 2 or 3", a);
  require_like("a", in.a, a.shape().with(0, in.indptr.layout.numel() - 1), {a.dtype()});
  require_rank("b", b, a.rank());
  require_like("b", in.b, a.shape().with(0, b.shape()[0]), {a.dtype()});
  return {{a.shape().without(a.rank() - 1).with(0, in.indices.layout.numel()), a.dtype()}};
}

Problem<CsrSampledMatMul>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                                   const OutputsOf<Op>& /*out*/)
    : Csr(Op::signature.name, in.indptr.layout, &in.indices.layout, in.b.layout.shape()[0]),
      dtype(in.a.layout.dtype()),
      heads(in.a.layout.rank() == 3 ? in.a.layout.shape()[1] : 1),
      dim(in.a.layout.shape().back()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CsrSampledMatMul>;
