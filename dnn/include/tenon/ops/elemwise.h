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
/// The functions that C has give its results at infinities, at zeros and outside their domains.
/// GELU, SiLU, Mish, `hardswish` and their gradients take their limits at infinity, where PyTorch
/// gives NaN.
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
    // Tests of any dtype, giving boolean.
    isnan,
    isinf,
    // Rounding and division, of integers and floats. Integers give 0 for b = 0, and the lowest
    // integer over -1 is itself, with no remainder.
    floor,
    ceil,
    round,       ///< Halves go to the even neighbour.
    round_away,  ///< Halves go away from zero.
    trunc,
    sign,       ///< -1, 0 or 1, and 0 for NaN.
    floor_div,  ///< The floor of the exact quotient, as Python's a // b.
    remainder,  ///< With the sign of b, as Python's a % b.
    fmod,       ///< With the sign of a, as in C.
    // Integers and boolean.
    bitwise_not,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    // Integers. If b is negative, or is not less than their width, every bit is shifted out.
    shift_left,
    shift_right,  ///< The sign is shifted in.
    // More functions of floats.
    copysign,  ///< The size of a with the sign of b.
    lerp,      ///< a + c * (b - a), which is exactly b for c = 1.
    expm1,
    exp2,
    log1p,
    log2,
    log10,
    logaddexp,  ///< log(exp(a) + exp(b))
    tan,
    asin,
    acos,
    atan,
    atan2,  ///< The angle of the point with y = a and x = b.
    sinh,
    cosh,
    asinh,
    acosh,
    atanh,
    erfc,
    erfinv,
    erfcinv,
    // More activations, of floats.
    softplus,  ///< log(1 + exp(a * b)) / b. Without b, it is 1.
    logsigmoid,
    elu,          ///< a > 0 ? a : b * expm1(a). Without b, it is 1.
    hardswish,    ///< a * hardsigmoid(a)
    hardsigmoid,  ///< clamp(a + 3, 0, 6) / 6
    hardtanh,     ///< clamp(a, -1, 1)
    relu6,        ///< clamp(a, 0, 6)
    mish,         ///< a * tanh(softplus(a))
    geglu,        ///< gelu(a) * b. The gradient for b is geglu(a, grad_dst).
    // Their gradients, with operands as above. Corners have the slope that PyTorch gives them.
    softplus_backward,
    logsigmoid_backward,
    elu_backward,
    hardswish_backward,
    hardsigmoid_backward,
    hardtanh_backward,
    relu6_backward,
    mish_backward,
    geglu_backward,  ///< For the forward's a.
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

constexpr std::array<std::string_view, 103> enum_names(Elemwise::Mode /*tag*/) {
  // clang-format off
  return {"identity", "min", "max", "clamp", "where",
          "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
          "logical_not", "logical_and", "logical_or", "logical_xor",
          "neg", "abs", "relu", "add", "sub", "mul", "div", "pow", "fma",
          "reciprocal", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "erf", "tanh", "sigmoid",
          "gelu", "gelu_tanh", "silu", "leaky_relu", "swiglu",
          "relu_backward", "leaky_relu_backward", "sigmoid_backward", "tanh_backward",
          "gelu_backward", "gelu_tanh_backward", "silu_backward", "swiglu_backward",
          "isnan", "isinf", "floor", "ceil", "round", "round_away", "trunc", "sign",
          "floor_div", "remainder", "fmod",
          "bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right",
          "copysign", "lerp", "expm1", "exp2", "log1p", "log2", "log10", "logaddexp",
          "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh",
          "erfc", "erfinv", "erfcinv",
          "softplus", "logsigmoid", "elu", "hardswish", "hardsigmoid", "hardtanh", "relu6",
          "mish", "geglu",
          "softplus_backward", "logsigmoid_backward", "elu_backward", "hardswish_backward",
          "hardsigmoid_backward", "hardtanh_backward", "relu6_backward", "mish_backward",
          "geglu_backward"};
  // clang-format on
}

}  // namespace tenon
