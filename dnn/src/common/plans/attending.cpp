#include "common/plans/attending.h"

#include <cmath>

namespace tenon::detail {

TimeAxis::TimeAxis(const ConstTensorND& tensor, const std::optional<ConstTensorND>& its_lengths,
                   const std::optional<ConstTensorND>& offsets)
    : extent(tensor.layout.shape()[2]) {
  if (offsets) documents = Segments(*offsets, extent);
  if (!its_lengths) return;
  lengths = IndexArray(*its_lengths);
  stride = its_lengths->layout.strides()[0];
}

/// Further than any axis reaches, and still safe to add to a position.
constexpr int64_t kNoWindow = int64_t{1} << 60;

Attending::Attending(const Attention& op, const InputsOf<Attention>& in)
    : batch(in.q.layout.shape()[0]),
      heads(in.q.layout.shape()[1]),
      kv_heads(in.k.layout.shape()[1]),
      group(kv_heads == 0 ? 0 : heads / kv_heads),
      width(in.q.layout.shape()[3]),
      value_width(in.v.layout.shape()[3]),
      queries(in.q, in.q_lengths, in.q_offsets),
      keys(in.k, in.kv_lengths, in.kv_offsets ? in.kv_offsets : in.q_offsets),
      is_packed(in.q_offsets.has_value()),
      aligns_ends(op.alignment == Attention::Alignment::bottom_right),
      causal(op.causal),
      window_left(std::min(op.window_left.value_or(kNoWindow), kNoWindow)),
      window_right(causal ? 0 : std::min(op.window_right.value_or(kNoWindow), kNoWindow)),
      scale(op.scale.value_or(1 / std::sqrt(std::max(static_cast<double>(width), 1.0)))),
      softcap(op.softcap.value_or(0)),
      dropout{static_cast<uint32_t>(std::lround(op.dropout * 0x1p16)),
              op.dropout < 1 ? 1 / (1 - op.dropout) : 0,
              {op.seed, data_of<int64_t>(in.offset)}},
      is_plain(!in.mask && !in.q_lengths && !in.kv_lengths && !is_packed && !in.alibi_slopes &&
               !in.sinks && !op.window_left && !op.window_right && !op.softcap &&
               !dropout.is_on() && (!aligns_ends || !causal || queries.extent == keys.extent)),
      has_mask(in.mask.has_value()),
      dtype(in.q.layout.dtype()),
      q(in.q),
      k(in.k),
      v(in.v) {
  if (in.mask) mask = in.mask->broadcast(scores_shape(in));
  if (in.alibi_slopes) alibi_slopes = first_matrix(in.alibi_slopes->broadcast({batch, heads}));
  if (in.sinks) sinks = first_matrix(in.sinks->broadcast({1, heads}));
}

}  // namespace tenon::detail
