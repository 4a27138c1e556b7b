#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst = mode(a, b, c), element by element, on as many operands as the mode has.
///
/// The tensors broadcast to one shape by NumPy's rules, and have one dtype, the mask of `where`
/// aside. `b` and `c` are each a tensor or a constant. A constant is not rounded to 16 bits, and
/// must fit an integer dtype. `dst` may be any of the tensors, or several, as in `x *= x`.
///
/// Nothing is promoted silently. But if a hint names the dtype of `dst`, as the output of `exec`
/// does, f32 tensors may stand beside those of one 16-bit float. They are computed in f32, and
/// `dst` has either dtype.
///
/// GELU, SiLU and their gradients take their limits at infinity, where PyTorch gives NaN.
struct TENON_API Elemwise {
  enum class Mode : uint8_t {
    // All dtypes.
    identity,
    min,    ///< NaN if either is.
    max,    ///< NaN if either is.
    clamp,  ///< min(max(a, b), c)
    where,  ///< a ? b : c, for a boolean a.
    // All dtypes, giving boolean. Logic takes what is not zero as true.
    equal,
    not_equal,
    less,
    less_equal,
    greater,
    greater_equal,
    logical_not,
    logical_and,
    logical_or,
    logical_xor,
    // Integers, which wrap, and floats.
    neg,
    abs,
    relu,
    add,
    sub,
    mul,
    div,  ///< Integers truncate, and give 0 for b = 0.
    pow,  ///< Integers give 1 / a^-b, as `div` does, for a negative b.
    fma,  ///< a * b + c
    // Floats.
    reciprocal,
    sqrt,
    rsqrt,
    exp,
    log,
    sin,
    cos,
    erf,
    tanh,
    sigmoid,
    gelu,
    gelu_tanh,  ///< The approximation of GELU by tanh.
    silu,
    leaky_relu,  ///< b is the slope.
    swiglu,      ///< silu(a) * b. The gradient for b is swiglu(a, grad_dst).
    // Gradients. `a` is grad_dst, and the operands of the forward call follow, except where noted.
    relu_backward,
    leaky_relu_backward,
    sigmoid_backward,  ///< b is the forward's dst.
    tanh_backward,     ///< b is the forward's dst.
    gelu_backward,
    gelu_tanh_backward,
    silu_backward,
    swiglu_backward,  ///< For the forward's a.
  };

  Mode mode = Mode::identity;
  std::optional<Scalar> b{};  ///< In place of the tensor.
  std::optional<Scalar> c{};  ///< In place of the tensor.

  template <class T>
  struct Inputs {
    T a{};
    std::optional<T> b{}, c{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Elemwise",
                                       .parameters = {"mode", "b", "c"},
                                       .inputs = {"a", "b", "c"},
                                       .outputs = {"dst"},
                                       .in_place = {"a"},
                                       .backward = {"Elemwise"},
                                       .family = "elementwise",
                                       .replaces_any_input = true};
};

constexpr std::array<std::string_view, 47> enum_names(Elemwise::Mode /*tag*/) {
  // clang-format off
  return {"identity", "min", "max", "clamp", "where",
          "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
          "logical_not", "logical_and", "logical_or", "logical_xor",
          "neg", "abs", "relu", "add", "sub", "mul", "div", "pow", "fma",
          "reciprocal", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "erf", "tanh", "sigmoid",
          "gelu", "gelu_tanh", "silu", "leaky_relu", "swiglu",
          "relu_backward", "leaky_relu_backward", "sigmoid_backward", "tanh_backward",
          "gelu_backward", "gelu_tanh_backward", "silu_backward", "swiglu_backward"};
  // clang-format on
}

}  // namespace tenon
