#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = softmax(scores) v, and lse = the log-sum-exp of each row of the scores. By default the
/// scores are scale * q k^T + mask.
///
///     q    [batch, heads, queries, D]
///     k    [batch, kv_heads, keys, D]
///     v    [batch, kv_heads, keys, Dv]
///     dst  [batch, heads, queries, Dv]
///     lse  [batch, heads, queries], in f32, or f64 for f64
///
/// These take any strides, so q, k and v can be thirds of one packed tensor. D and Dv cannot both
/// be 0. Each head of k and v serves heads / kv_heads neighbouring heads of q.
///
/// The lengths are [batch], as i32 or i64: positions past them are padding, and are never read. A
/// length outside its axis is an IndexError, and has then been clamped.
///
/// With `q_offsets`, the batch is 1 and holds packed documents, which attend only within
/// themselves. The offsets are [documents + 1], as i32 or i64, and never decrease. `kv_offsets` is
/// by default the same. Positions outside the documents are padding. Bad offsets are an IndexError,
/// and every position has then been padding. Offsets and lengths do not go together.
///
/// Within its sample or document, a query has a position p among the keys, which `alignment` gives.
/// It sees the keys from p - window_left to p + window_right, and with `causal` none after p. Keys
/// that it does not see cost no time. The score of key j is made in these steps:
///
///     s = scale * q k^T
///     s = softcap * tanh(s / softcap)
///     s = s - alibi_slopes[head] * |p - j| + mask
///
/// `mask` broadcasts to [batch, heads, queries, keys], and `alibi_slopes` to [batch, heads].
/// `sinks` is [heads]: each is one more score in every row of its head, for a key whose value is 0.
/// All three are floats, like q or like lse.
///
/// `dropout` zeroes that share of the softmax, to the nearest 2^-16, and scales up the rest. It
/// draws from `seed` and the i64 scalar `offset` as Dropout does, and the same on every backend.
///
/// A query with no key to attend to gives 0, and so does padding. Their lse is -inf, but for a
/// sink. Only -inf hides a key: a whole row of the lowest finite float is attended to evenly. A NaN
/// or an infinity at a position that only `causal`, a window or `mask` hides may spread.
struct TENON_API Attention {
  enum class Alignment : uint8_t {
    top_left,      ///< The first query is at the first key.
    bottom_right,  ///< The last query is at the last key that is not padding, as in a KV cache.
  };

  std::optional<double> scale{};  ///< By default, 1 / sqrt(D).
  bool causal = false;
  Alignment alignment = Alignment::top_left;
  std::optional<int64_t> window_left{};
  std::optional<int64_t> window_right{};
  std::optional<double> softcap{};
  double dropout = 0;
  uint64_t seed = 0;

  template <class T>
  struct Inputs {
    T q{}, k{}, v{};
    std::optional<T> mask{}, q_lengths{}, kv_lengths{}, q_offsets{}, kv_offsets{};
    std::optional<T> alibi_slopes{}, sinks{}, offset{};
  };
  template <class T>
  struct Outputs {
    T dst{}, lse{};
  };
  static constexpr Signature signature{
      .name = "Attention",
      .parameters = {"scale", "causal", "alignment", "window_left", "window_right", "softcap",
                     "dropout", "seed"},
      .inputs = {"q", "k", "v", "mask", "q_lengths", "kv_lengths", "q_offsets", "kv_offsets",
                 "alibi_slopes", "sinks", "offset"},
      .outputs = {"dst", "lse"},
      .backward = {"AttentionBackward"},
      .family = "attention"};
};

constexpr std::array<std::string_view, 2> enum_names(Attention::Alignment /*tag*/) {
  return {"top_left", "bottom_right"};
}

/// The gradients of Attention, from its inputs and outputs. They are 0 at padding, and for a query
/// with no key. Hints ask for `grad_mask` and `grad_sinks`, which are like their inputs.
///
/// Tenon's own kernels never store the scores, except that the gradient of a mask that broadcasts
/// takes a workspace of their size. So does cuDNN's repeatable backward pass, which
/// `allow_nondeterministic` or a workspace limit avoids.
struct TENON_API AttentionBackward {
  std::optional<double> scale{};
  bool causal = false;
  Attention::Alignment alignment = Attention::Alignment::top_left;
  std::optional<int64_t> window_left{};
  std::optional<int64_t> window_right{};
  std::optional<double> softcap{};
  double dropout = 0;
  uint64_t seed = 0;

  template <class T>
  struct Inputs {
    T grad_dst{}, q{}, k{}, v{}, dst{}, lse{};
    std::optional<T> mask{}, q_lengths{}, kv_lengths{}, q_offsets{}, kv_offsets{};
    std::optional<T> alibi_slopes{}, sinks{}, offset{};
  };
  template <class T>
  struct Outputs {
    T grad_q{}, grad_k{}, grad_v{};
    std::optional<T> grad_mask{}, grad_sinks{};
  };
  static constexpr Signature signature{
      .name = "AttentionBackward",
      .parameters = Attention::signature.parameters,
      .inputs = {"grad_dst", "q", "k", "v", "dst", "lse", "mask", "q_lengths", "kv_lengths",
                 "q_offsets", "kv_offsets", "alibi_slopes", "sinks", "offset"},
      .outputs = {"grad_q", "grad_k", "grad_v", "grad_mask", "grad_sinks"},
      .family = "attention"};
};

}  // namespace tenon
