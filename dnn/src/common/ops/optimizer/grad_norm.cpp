#include "common/ops/optimizer/grad_norm.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<GradNorm>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  require(op.max_norm >= 0, "max_norm = {} must be at least 0", op.max_norm);
  require_one_precision("grads", in.grads);
  require_scalar("loss_scale", in.loss_scale, {DType::f32, DType::f64});
  const TensorLayout number({},
                            in.grads.empty() ? DType::f32 : wide_dtype(in.grads[0].layout.dtype()));
  return {number, number, {{}, DType::boolean}};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::GradNorm>;
