#include "common/ops/selection/cumsum.h"

#include "common/dispatch/define.h"

namespace tenon::detail {

auto Problem<Cumsum>::deduce(const Cumsum& op, const InputsOf<Cumsum>& in,
                             const HintsOf<Cumsum>& hints) -> OutputsOf<Cumsum, TensorLayout> {
  return {deduce_dst(in.src.layout, op.axis, hints.dst.dtype)};
}

Problem<Cumsum>::Problem(const Cumsum& op, const InputsOf<Cumsum>& in, const OutputsOf<Cumsum>& out)
    : Scanning(op, in.src.layout, out.dst.layout.dtype()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Cumsum>;
