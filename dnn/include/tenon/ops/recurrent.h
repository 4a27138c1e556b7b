#pragma once

#include "tenon/operator.h"

namespace tenon {

/// One layer of long short-term memory, in one direction or in both. At each step of time, with
/// `x` the row of `src`:
///
///     i, f, g, o = weight_ih x + bias_ih + weight_hh h + bias_hh
///     c = sigmoid(f) * c + sigmoid(i) * tanh(g)
///     h = sigmoid(o) * tanh(c)
///
/// The gates are in PyTorch's order, and `dst` holds each h. There are 1 or 2 directions, and
/// `hidden` is at least 1.
///
///     src                   [time, batch, inputs]
///     weight_ih             [directions, 4 * hidden, inputs]
///     weight_hh             [directions, 4 * hidden, hidden]
///     bias_ih, bias_hh      [directions, 4 * hidden]
///     initial_h, initial_c  [directions, batch, hidden], and 0 if absent
///     lengths               [batch], as i32 or i64
///     dst                   [time, batch, directions * hidden]
///     final_h, final_c      [directions, batch, hidden]
///     saved                 [directions, time, batch, 5 * hidden], in f32, or f64 for f64
///
/// The first direction goes from the start of each sequence to its end, and the second the other
/// way. `reverse` swaps them. A batch-first tensor is a view with its first two axes swapped. If
/// `src` is one, `dst` is deduced as one.
///
/// Steps past a sequence's length are padding. Their `src` has no effect, and their `dst` is 0. A
/// sequence of length 0 keeps its initial state. A length outside 0..time is an IndexError, and has
/// then been clamped.
///
/// A hint asks for `saved`, which only LstmBackward needs. It holds the four gates after their
/// activations, and c before the step. With 16-bit data, c is carried in f32, but h may be rounded
/// before it meets `weight_hh`.
struct TENON_API Lstm {
  bool reverse = false;

  template <class T>
  struct Inputs {
    T src{}, weight_ih{}, weight_hh{};
    std::optional<T> bias_ih{}, bias_hh{}, initial_h{}, initial_c{}, lengths{};
  };
  template <class T>
  struct Outputs {
    T dst{}, final_h{}, final_c{};
    std::optional<T> saved{};
  };
  static constexpr Signature signature{.name = "Lstm",
                                       .parameters = {"reverse"},
                                       .inputs = {"src", "weight_ih", "weight_hh", "bias_ih",
                                                  "bias_hh", "initial_h", "initial_c", "lengths"},
                                       .outputs = {"dst", "final_h", "final_c", "saved"},
                                       .backward = {"LstmBackward"},
                                       .family = "recurrent"};
};

/// The gradients of Lstm, from its arguments and its `saved`. Each is like its input, and hints ask
/// for those that are optional. An absent `grad_final_h` or `grad_final_c` counts as 0.
///
/// At padding, `grad_dst` and `src` have no effect, and `grad_src` is 0. With 16-bit data, the
/// gradients of the gates are rounded before they enter a product, so f16 needs a loss scale.
struct TENON_API LstmBackward {
  bool reverse = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, weight_ih{}, weight_hh{}, saved{};
    std::optional<T> initial_h{}, lengths{}, grad_final_h{}, grad_final_c{};
  };
  template <class T>
  struct Outputs {
    std::optional<T> grad_src{};
    T grad_weight_ih{}, grad_weight_hh{};
    std::optional<T> grad_bias_ih{}, grad_bias_hh{}, grad_initial_h{}, grad_initial_c{};
  };
  static constexpr Signature signature{
      .name = "LstmBackward",
      .parameters = {"reverse"},
      .inputs = {"grad_dst", "src", "weight_ih", "weight_hh", "saved", "initial_h", "lengths",
                 "grad_final_h", "grad_final_c"},
      .outputs = {"grad_src", "grad_weight_ih", "grad_weight_hh", "grad_bias_ih", "grad_bias_hh",
                  "grad_initial_h", "grad_initial_c"},
      .family = "recurrent"};
};

/// One layer of gated recurrent units. It is as Lstm, but has three gates, so that its weights and
/// biases have 3 * hidden rows, and has no c.
///
///     xr, xz, xn = weight_ih x + bias_ih
///     hr, hz, hn = weight_hh h + bias_hh
///     r = sigmoid(xr + hr)
///     z = sigmoid(xz + hz)
///     n = tanh(xn + r * hn)
///     h = (1 - z) * n + z * h
///
/// This is PyTorch's form, and ONNX's with `linear_before_reset`. `saved` holds r, z, n, hn, and h
/// before the step. With 16-bit data, the h of the last line is carried in f32.
struct TENON_API Gru {
  bool reverse = false;

  template <class T>
  struct Inputs {
    T src{}, weight_ih{}, weight_hh{};
    std::optional<T> bias_ih{}, bias_hh{}, initial_h{}, lengths{};
  };
  template <class T>
  struct Outputs {
    T dst{}, final_h{};
    std::optional<T> saved{};
  };
  static constexpr Signature signature{
      .name = "Gru",
      .parameters = {"reverse"},
      .inputs = {"src", "weight_ih", "weight_hh", "bias_ih", "bias_hh", "initial_h", "lengths"},
      .outputs = {"dst", "final_h", "saved"},
      .backward = {"GruBackward"},
      .family = "recurrent"};
};

/// The gradients of Gru, as LstmBackward gives those of Lstm.
struct TENON_API GruBackward {
  bool reverse = false;

  template <class T>
  struct Inputs {
    T grad_dst{}, src{}, weight_ih{}, weight_hh{}, saved{};
    std::optional<T> initial_h{}, lengths{}, grad_final_h{};
  };
  template <class T>
  struct Outputs {
    std::optional<T> grad_src{};
    T grad_weight_ih{}, grad_weight_hh{};
    std::optional<T> grad_bias_ih{}, grad_bias_hh{}, grad_initial_h{};
  };
  static constexpr Signature signature{
      .name = "GruBackward",
      .parameters = {"reverse"},
      .inputs = {"grad_dst", "src", "weight_ih", "weight_hh", "saved", "initial_h", "lengths",
                 "grad_final_h"},
      .outputs = {"grad_src", "grad_weight_ih", "grad_weight_hh", "grad_bias_ih", "grad_bias_hh",
                  "grad_initial_h"},
      .family = "recurrent"};
};

}  // namespace tenon
