#include "common/ops/image/affine_grid.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/math/numbers.h"

namespace tenon::detail {

auto Problem<AffineGrid>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& theta = in.theta.layout;
  require_rank("theta", theta, 3);
  require_float("theta", theta);
  require_like("theta", in.theta, {theta.shape()[0], 2, 3}, {theta.dtype()});
  require(op.size.size() == 2 && op.size[0] >= 0 && op.size[1] >= 0,
          "size = {} must be the number of rows and of columns", op.size);
  const DType wide = wide_dtype(theta.dtype());
  return {TensorLayout({theta.shape()[0], op.size[0], op.size[1], 2},
                       hints.grid.dtype == wide ? wide : theta.dtype())};
}

auto Problem<AffineGridBackward>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                         const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& grad = in.grad_grid.layout;
  require_rank("grad_grid", grad, 4);
  require_float("grad_grid", grad);
  require_like("grad_grid", in.grad_grid, grad.shape().with(3, 2), {grad.dtype()});
  return {TensorLayout({grad.shape()[0], 2, 3}, grad.dtype())};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::AffineGrid>;
template struct tenon::detail::Defined<tenon::AffineGridBackward>;
