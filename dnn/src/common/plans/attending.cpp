#include "common/plans/attending.h"

#include <cmath>

namespace tenon::detail {

Attending::Attending(const Attention& op, const InputsOf<Attention>& in)
    : batch(in.q.layout.shape()[0]),
      heads(in.q.layout.shape()[1]),
      kv_heads(in.k.layout.shape()[1]),
      group(kv_heads == 0 ? 0 : heads / kv_heads),
      width(in.q.layout.shape()[3]),
      value_width(in.v.layout.shape()[3]),
      queries{in.q_lengths ? IndexArray(*in.q_lengths) : IndexArray(), in.q.layout.shape()[2]},
      keys{in.kv_lengths ? IndexArray(*in.kv_lengths) : IndexArray(), in.k.layout.shape()[2]},
      scale(op.scale.value_or(1 / std::sqrt(std::max(static_cast<double>(width), 1.0)))),
      causal(op.causal),
      has_mask_or_lengths(in.mask || in.q_lengths || in.kv_lengths),
      dtype(in.q.layout.dtype()),
      q(in.q),
      k(in.k),
      v(in.v) {
  if (in.mask) mask = in.mask->broadcast(scores_shape(in));
}

}  // namespace tenon::detail
