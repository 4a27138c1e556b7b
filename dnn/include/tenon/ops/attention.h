#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = softmax(scale * q k^T + mask) v, and lse = the log-sum-exp of each row of those scores.
///
///     q    [batch, heads, queries, D]
///     k    [batch, kv_heads, keys, D]
///     v    [batch, kv_heads, keys, Dv]
///     dst  [batch, heads, queries, Dv]
///     lse  [batch, heads, queries], in f32, or f64 for f64
///
/// These take any strides, so q, k and v can be thirds of one packed tensor. D and Dv cannot both
/// be 0.
///
/// Each head of k and v serves heads / kv_heads neighbouring heads of q. `mask` is a float, like q
/// or like lse, that broadcasts to [batch, heads, queries, keys]. The lengths are [batch], as i32
/// or i64: positions past them are padding, and are never read. A length outside its axis is an
/// IndexError, and has then been clamped.
///
/// A query with no key to attend to, or past its length, gives 0, with lse = -inf. Mask with -inf:
/// a whole row of the lowest finite float is attended to evenly, and its gradient is too large by
/// the number of keys. A NaN or an infinity at a position that only `causal` or `mask` hides may
/// spread. There is no dropout.
struct TENON_API Attention {
  std::optional<double> scale{};  ///< By default, 1 / sqrt(D).
  bool causal = false;            ///< Query i attends only to keys 0..i.

  template <class T>
  struct Inputs {
    T q{}, k{}, v{};
    std::optional<T> mask{}, q_lengths{}, kv_lengths{};
  };
  template <class T>
  struct Outputs {
    T dst{}, lse{};
  };
  static constexpr Signature signature{.name = "Attention",
                                       .parameters = {"scale", "causal"},
                                       .inputs = {"q", "k", "v", "mask", "q_lengths", "kv_lengths"},
                                       .outputs = {"dst", "lse"},
                                       .backward = {"AttentionBackward"},
                                       .family = "attention"};
};

/// The gradients of Attention, from its inputs and outputs. They are 0 at padding, and for a query
/// with no key. `mask` has no gradient.
///
/// Tenon's own kernels never store the scores. cuDNN's repeatable backward pass takes a workspace
/// of that size, which `allow_nondeterministic` or a workspace limit avoids.
struct TENON_API AttentionBackward {
  std::optional<double> scale{};
  bool causal = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, q{}, k{}, v{}, dst{}, lse{};
    std::optional<T> mask{}, q_lengths{}, kv_lengths{};
  };
  template <class T>
  struct Outputs {
    T grad_q{}, grad_k{}, grad_v{};
  };
  static constexpr Signature signature{
      .name = "AttentionBackward",
      .parameters = Attention::signature.parameters,
      .inputs = {"grad_dst", "q", "k", "v", "dst", "lse", "mask", "q_lengths", "kv_lengths"},
      .outputs = {"grad_q", "grad_k", "grad_v"},
      .family = "attention"};
};

}  // namespace tenon
