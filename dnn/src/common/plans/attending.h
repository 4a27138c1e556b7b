#pragma once

#include <cmath>

#include "common/math/philox.h"
#include "common/plans/matrix.h"
#include "common/plans/segments.h"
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

/// The axis of the queries, or that of the keys.
struct TimeAxis {
  TimeAxis(const ConstTensorND& tensor, const std::optional<ConstTensorND>& its_lengths,
           const std::optional<ConstTensorND>& offsets);

  /// How many positions of a sample are not padding.
  TENON_HOST_DEVICE int64_t length_of(int64_t sample) const {
    if (lengths.data == nullptr) return extent;
    // std::clamp would choose between references, and so give a GPU kernel a stack.
    const int64_t length = lengths[sample * stride];
    return length < 0 ? 0 : length < extent ? length : extent;
  }

  int64_t extent;
  IndexArray lengths;  ///< Its data is null if all samples have the whole axis.
  int64_t stride = 1;  ///< That of `lengths`.
  Segments documents;  ///< If they are packed.
};

/// A sequence is the queries and the keys that may meet: those of one sample, or of one packed
/// document. A margin around the documents is a sequence that is all padding. Rows are numbered as
/// in the tensors.
struct Sequence {
  int64_t sample;
  RowRange q_rows, k_rows;  ///< All that belongs to it.
  RowRange queries, keys;   ///< The first of those rows, which are not padding.
  int64_t diagonal;         ///< Query i has the position of key i + diagonal.
  int64_t left, right;      ///< How far it sees from there, in each direction.

  /// The keys that any of these rows sees.
  TENON_HOST_DEVICE RowRange keys_of(RowRange rows) const {
    const RowRange own = rows.within(queries);
    if (own.empty()) return {};
    return RowRange{own.begin + diagonal - left, own.end + diagonal + right}.within(keys);
  }

  /// The queries that see any of these rows.
  TENON_HOST_DEVICE RowRange queries_of(RowRange rows) const {
    const RowRange own = rows.within(keys);
    if (own.empty()) return {};
    return RowRange{own.begin - diagonal - right, own.end - diagonal + left}.within(queries);
  }

  TENON_HOST_DEVICE bool sees(int64_t query, int64_t key) const {
    const int64_t ahead = key - query - diagonal;
    return queries.contains(query) && keys.contains(key) && ahead >= -left && ahead <= right;
  }
};

/// Some consecutive queries, or keys, of one sequence. There may be none.
struct SequenceBlock {
  Sequence sequence;
  RowRange rows;
};

/// Attention's dropout. Each weight has a 16-bit draw. The eight draws of one block of Philox go to
/// neighbouring queries of one key.
struct AttentionDropout {
  uint32_t threshold;  ///< A weight is dropped if its draw is below this.
  double scale;        ///< What the others are multiplied by.
  PhiloxSource source;

  TENON_HOST_DEVICE bool is_on() const { return scale != 1; }
};

/// [batch, heads, queries, keys], to which the mask broadcasts.
inline Shape scores_shape(const InputsOf<Attention>& in) {
  return in.q.layout.shape().with(3, in.k.layout.shape()[2]);
}

/// Whether an lse is coarse: so large that rounding it to W lost a noticeable part of the logarithm
/// of the sum. That happens when a mask such as -1e9 hides all the keys of a query. The weights
/// exp(score - lse) would then not add up to 1, so the backward pass normalises them afresh.
template <class W>
TENON_HOST_DEVICE bool is_coarse(W lse) {
  return std::isfinite(lse) && std::abs(lse) >= (sizeof(W) == 4 ? W(0x1p10) : W(0x1p20));
}

/// The sizes and the inputs of a call.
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

  /// Calls `f(rule, documents)` for each tensor of offsets that is given.
  template <class Op, class F>
  void for_each_offsets(const InputsOf<Op>& in, const F& f) const {
    const char* const op = Op::signature.name;
    if (in.q_offsets) f(queries.documents.rule(op, "q_offsets", "q"), queries.documents);
    if (in.kv_offsets) f(keys.documents.rule(op, "kv_offsets", "k"), keys.documents);
  }

  TENON_HOST_DEVICE int64_t sequences() const {
    return is_packed ? queries.documents.count + 2 : batch;
  }

  TENON_HOST_DEVICE Sequence sequence(int64_t i) const {
    Sequence own{i, {0, queries.extent}, {0, keys.extent}, {}, {}, 0, window_left, window_right};
    if (is_packed) {
      own.sample = 0;
      own.queries = own.q_rows = queries.documents[i - 1];
      own.keys = own.k_rows = keys.documents[i - 1];
      if (queries.documents.is_margin(i - 1)) {
        own.queries.end = own.queries.begin;
        own.keys.end = own.keys.begin;
      }
    } else {
      own.queries.end = queries.length_of(i);
      own.keys.end = keys.length_of(i);
    }
    own.diagonal =
        aligns_ends ? own.keys.end - own.queries.end : own.keys.begin - own.queries.begin;
    return own;
  }

  /// The blocks of up to `side` rows that cover an axis, `queries` or `keys`, for all sequences.
  TENON_HOST_DEVICE int64_t blocks(const TimeAxis& axis, int64_t side) const {
    return is_packed ? axis.documents.stretches(side) : batch * ceil_div(axis.extent, side);
  }

  TENON_HOST_DEVICE SequenceBlock block(const TimeAxis& axis, int64_t i, int64_t side) const {
    if (is_packed) {
      const Segments::Stretch stretch = axis.documents.stretch(i, side);
      return {sequence(stretch.segment + 1),
              axis.documents[stretch.segment].stretch(stretch.number, side)};
    }
    const int64_t each = ceil_div(axis.extent, side);
    return {sequence(i / each), RowRange{0, axis.extent}.stretch(i % each, side)};
  }

  /// Where a query is in lse.
  TENON_HOST_DEVICE int64_t place_of(int64_t sample, int64_t head, int64_t query) const {
    return (sample * heads + head) * queries.extent + query;
  }

  /// -inf if there are no sinks.
  template <class W>
  TENON_HOST_DEVICE W sink_of(int64_t head) const {
    return sinks.array.get<W>(sinks.offset(0, head), neutral<W>(Reduction::max));
  }

  /// The block of Philox in which a weight draws for its dropout.
  TENON_HOST_DEVICE uint64_t draws_of(int64_t sample, int64_t head, int64_t query,
                                      int64_t key) const {
    const auto matrix = static_cast<uint64_t>(sample * heads + head);
    return (matrix * keys.extent + key) * ceil_div(queries.extent, 8) + query / 8;
  }

  /// What dropout multiplies one weight by.
  template <class W>
  TENON_HOST_DEVICE W kept(int64_t sample, int64_t head, int64_t query, int64_t key) const {
    if (!dropout.is_on()) return 1;
    const uint32_t draw = dropout.source.open().short_draw(draws_of(sample, head, query, key),
                                                           static_cast<int>(query % 8));
    return draw < dropout.threshold ? 0 : static_cast<W>(dropout.scale);
  }

  int64_t batch, heads, kv_heads;
  int64_t group;  ///< Heads of q for each of k and v.
  int64_t width, value_width;
  TimeAxis queries, keys;
  bool is_packed, aligns_ends, causal;
  int64_t window_left, window_right;  ///< `causal` has narrowed the second to 0.
  double scale;
  double softcap;  ///< 0 for none.
  AttentionDropout dropout;
  bool is_plain;  ///< Whether it has no option but `scale` and `causal`, and no optional input.
  bool has_mask;  ///< This holds in a query too, where `mask` has no data.
  DType dtype;
  ConstHeads q, k, v, mask;
  ConstMatrix alibi_slopes;  ///< [batch, heads]
  ConstMatrix sinks;         ///< [1, heads]
};

}  // namespace tenon::detail
