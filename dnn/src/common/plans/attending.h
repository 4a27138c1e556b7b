#pragma once

#include "common/plans/index_rule.h"
#include "common/plans/matrix.h"
#include "tenon/ops/attention.h"

// Attention as the kernels of every backend see it, in either direction. Each tensor is a matrix
// for each sample and head, with a row for each query or key. The description is plain data, so a
// GPU kernel can take it as an argument.

namespace tenon::detail {

/// A tensor of [batch, heads, rows, columns], or none.
template <class Void>
struct BasicHeads {
  BasicMatrix<Void> first;
  int64_t batch_stride = 0, head_stride = 0;

  BasicHeads() = default;
  BasicHeads(const BasicTensor<Void>& tensor)
      : first(first_matrix(tensor)),
        batch_stride(tensor.layout.strides()[0]),
        head_stride(tensor.layout.strides()[1]) {}

  TENON_HOST_DEVICE BasicMatrix<Void> of(int64_t sample, int64_t head) const {
    BasicMatrix<Void> matrix = first;
    matrix.origin = sample * batch_stride + head * head_stride;
    return matrix;
  }
};

using Heads = BasicHeads<void>;
using ConstHeads = BasicHeads<const void>;

/// How many queries, or keys, each sample really has. The rest of the axis, up to `extent`, is
/// padding.
struct Lengths {
  IndexArray values;  ///< Its data is null if all have the whole axis.
  int64_t extent = 0;

  TENON_HOST_DEVICE int64_t clamp(int64_t length) const {
    return length < 0 ? 0 : length > extent ? extent : length;
  }
  TENON_HOST_DEVICE int64_t of(int64_t sample) const {
    return values.data == nullptr ? extent : clamp(values[sample]);
  }
};

/// [batch, heads, queries, keys], to which the mask broadcasts.
inline Shape scores_shape(const InputsOf<Attention>& in) {
  return in.q.layout.shape().with(3, in.k.layout.shape()[2]);
}

/// The sizes and the inputs of a call. The lengths can be read once the tensors have the layouts
/// that kAttentionPacking asks for.
struct Attending {
  Attending(const Attention& op, const InputsOf<Attention>& in);

  /// Calls `f(rule, tensor)` for each tensor of lengths that is given.
  template <class Op, class F>
  void for_each_lengths(const InputsOf<Op>& in, const F& f) const {
    const auto rule = [&](const char* name, int64_t limit) -> IndexRule {
      return {.op = Op::signature.name,
              .name = name,
              .shape = {batch},
              .kind = IndexRule::Kind::lengths,
              .limit = limit};
    };
    if (in.q_lengths) f(rule("q_lengths", queries.extent), *in.q_lengths);
    if (in.kv_lengths) f(rule("kv_lengths", keys.extent), *in.kv_lengths);
  }

  /// How many of a sample's `length` keys are attended to by any of the queries before `end`.
  TENON_HOST_DEVICE int64_t keys_seen(int64_t length, int64_t end) const {
    return causal && end < length ? end : length;
  }

  int64_t batch, heads, kv_heads;
  int64_t group;  ///< Heads of q for each of k and v.
  int64_t width, value_width;
  Lengths queries, keys;
  double scale;
  bool causal;
  bool has_mask_or_lengths;
  DType dtype;
  ConstHeads q, k, v, mask;
};

}  // namespace tenon::detail
