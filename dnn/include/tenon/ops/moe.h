#pragma once

#include "tenon/operator.h"

namespace tenon {

// A layer of experts sends each token to k of them, and drops none. That makes tokens * k rows,
// which are sorted by expert. A position in that order is a place. No call reads the device from
// the host:
//
//   gates, experts, tokens, places, offsets = MoeRoute(logits)
//   hidden = GroupedMatrixMul(Gather(x, tokens), first_weights, offsets)
//   rows   = GroupedMatrixMul(activation(hidden), second_weights, offsets)
//   y      = MoeCombine(rows, places, gates)
//
// The gradient of that Gather is MoeCombine without gates.

/// Chooses the k experts with the largest logits for each token, and sorts those choices by expert.
///
///     logits   [tokens, experts]
///     gates    [tokens, k]    the weight of each choice, in f32, or f64 for f64
///     experts  [tokens, k]    the choices, best first
///     tokens   [tokens * k]   the token at each place, ascending within an expert
///     places   [tokens, k]    the place of each choice
///     offsets  [experts + 1]  the first place of each expert
///
/// All but the gates are i64. Ties go to the lowest expert, and a NaN is chosen as if it were
/// infinity.
struct TENON_API MoeRoute {
  enum class Gate : uint8_t {
    softmax,  ///< Over all the experts.
    sigmoid,
  };

  int k = 1;
  Gate gate = Gate::softmax;
  /// Divides a token's k gates by their sum, to which 1e-20 is added for `sigmoid`.
  bool renormalize = false;

  template <class T>
  struct Inputs {
    T logits{};
  };
  template <class T>
  struct Outputs {
    T gates{}, experts{}, tokens{}, places{}, offsets{};
  };
  static constexpr Signature signature{
      .name = "MoeRoute",
      .parameters = {"k", "gate", "renormalize"},
      .inputs = {"logits"},
      .outputs = {"gates", "experts", "tokens", "places", "offsets"},
      .backward = {"MoeRouteBackward"},
      .family = "sparse"};
};

constexpr std::array<std::string_view, 2> enum_names(MoeRoute::Gate /*tag*/) {
  return {"softmax", "sigmoid"};
}

/// The gradient of MoeRoute's gates. An expert that does not exist is an IndexError, and
/// `grad_logits` is then all zeros.
struct TENON_API MoeRouteBackward {
  MoeRoute::Gate gate = MoeRoute::Gate::softmax;
  bool renormalize = false;

  template <class T>
  struct Inputs {
    T grad_gates{}, logits{}, experts{};
  };
  template <class T>
  struct Outputs {
    T grad_logits{};
  };
  static constexpr Signature signature{.name = "MoeRouteBackward",
                                       .parameters = {"gate", "renormalize"},
                                       .inputs = {"grad_gates", "logits", "experts"},
                                       .outputs = {"grad_logits"},
                                       .family = "sparse"};
};

/// dst[t] = the sum over j of gates[t, j] * src[places[t, j]].
///
/// `src` is [rows, dim], and `places` is [tokens, k], as i32 or i64. `gates` is like `src` or,
/// beside 16-bit data, in f32. Without it every gate is 1. A place outside `src` is an IndexError,
/// and dst is then all zeros.
struct TENON_API MoeCombine {
  template <class T>
  struct Inputs {
    T src{}, places{};
    std::optional<T> gates{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "MoeCombine",
                                       .inputs = {"src", "places", "gates"},
                                       .outputs = {"dst"},
                                       .backward = {"MoeCombineBackward"},
                                       .family = "sparse"};
};

/// The gradients of MoeCombine. `tokens` is [rows], and says which token uses each row of `src`, as
/// MoeRoute gives it. So no row may serve two tokens. A bad place or token is an IndexError, and
/// both gradients are then all zeros.
struct TENON_API MoeCombineBackward {
  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, places{}, tokens{}, gates{};
  };
  template <class T>
  struct Outputs {
    T grad_src{}, grad_gates{};
  };
  static constexpr Signature signature{.name = "MoeCombineBackward",
                                       .inputs = {"grad_dst", "src", "places", "tokens", "gates"},
                                       .outputs = {"grad_src", "grad_gates"},
                                       .family = "sparse"};
};

}  // namespace tenon
