#include "common/ops/sparse/csr_to_dense.h"

#include "common/dispatch/define.h"

namespace tenon::detail {

auto Problem<CsrToDense>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  check(in.indptr.layout, &in.indices.layout, &in.values.layout, op.columns);
  return {{{in.indptr.layout.numel() - 1, op.columns}, in.values.layout.dtype()}};
}

Problem<CsrToDense>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Csr(Op::signature.name, in.indptr.layout, &in.indices.layout, op.columns),
      scattering(Scattering::sum_into(Op::signature.name,
                                      {{out.dst.layout.numel()}, out.dst.layout.dtype()},
                                      in.indices.layout, Bounds::skip)) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::CsrToDense>;
