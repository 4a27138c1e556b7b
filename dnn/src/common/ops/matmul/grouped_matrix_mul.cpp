#include "common/ops/matmul/grouped_matrix_mul.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/plans/contraction.h"

namespace tenon::detail {

auto Problem<GroupedMatrixMul>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                       const HintsOf<Op>& hints) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& a = in.a.layout;
  const TensorLayout& b = in.b.layout;
  require_float("a", a);
  require_rank("a", a, 2);
  require_rank("b", b, 3);
  const int64_t groups = Segments::count_of("offsets", in.offsets.layout);
  const int64_t columns = b.shape()[2];
  require_like("b", in.b, {groups, a.shape()[1], columns}, {a.dtype()});
  require_like("bias", in.bias, {groups, columns}, {a.dtype(), wide_dtype(a.dtype())});
  require_countable({std::max(a.shape()[0], groups), columns});
  return {{{a.shape()[0], columns}, output_dtype(a.dtype(), std::nullopt, hints.dst.dtype)}};
}

Problem<GroupedMatrixMul>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                                   const OutputsOf<Op>& /*out*/)
    : Grouping(Op::signature.name, in.a, in.offsets, in.b.layout) {}

auto Problem<GroupedMatrixMulBackwardWeight>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                                     const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& a = in.a.layout;
  require_float("a", a);
  require_rank("a", a, 2);
  require_rank("grad_dst", in.grad_dst.layout, 2);
  const int64_t groups = Segments::count_of("offsets", in.offsets.layout);
  const int64_t columns = in.grad_dst.layout.shape()[1];
  require_like("grad_dst", in.grad_dst, {a.shape()[0], columns}, {a.dtype()});
  const auto dtype_for = [&](const LayoutHint& hint) {
    return output_dtype(a.dtype(), std::nullopt, hint.dtype);
  };
  OutputsOf<Op, TensorLayout> out{{{groups, a.shape()[1], columns}, dtype_for(hints.grad_b)}};
  if (hints.grad_bias) out.grad_bias = TensorLayout({groups, columns}, dtype_for(*hints.grad_bias));
  return out;
}

Problem<GroupedMatrixMulBackwardWeight>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                                                 const OutputsOf<Op>& out)
    : Grouping(Op::signature.name, in.a, in.offsets, out.grad_b.layout),
      with_bias(out.grad_bias.has_value()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::GroupedMatrixMul>;
template struct tenon::detail::Defined<tenon::GroupedMatrixMulBackwardWeight>;
