"""Arithmetic, activations and their gradients, element by element."""

from typing import Literal, TypeAlias

import numpy as np

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    DType,
)

__all__ = ["elemwise"]

# fmt: off
ElemwiseMode: TypeAlias = Literal[
    "identity", "min", "max", "clamp", "where",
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
    "geglu_backward",
]
# fmt: on


_NUMBERS = (int, float, np.generic)


def elemwise(
    a: ArrayLike,
    b: ArrayLike | None = None,
    c: ArrayLike | None = None,
    *,
    mode: ElemwiseMode,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`mode(a, b, c)`, on as many operands as the mode has. `out=a` works in place.

    Arrays broadcast, and have one dtype, the mask of "where" aside. A number as `b` or `c` is a
    constant: it is not rounded to 16 bits, and must fit an integer dtype. `dtype` is for "where"
    with two constants, and lets float32 arrays stand beside 16-bit ones, as `out` does.

    "clamp" is `min(max(a, b), c)`, "fma" `a * b + c`, "lerp" `a + c * (b - a)`, "swiglu"
    `silu(a) * b` and "geglu" `gelu(a) * b`. "leaky_relu" has the slope `b`. In "elu" `b` is alpha,
    and in "softplus" beta, which are 1 if it is left out. "div" truncates integers, "floor_div" and
    "remainder" are Python's `//` and `%`, and all give 0 for an integer over 0.

    For a gradient, `a` is `grad_dst` and the forward's operands follow, except that
    "sigmoid_backward" and "tanh_backward" take its result.

    >>> elemwise([[1, 2], [3, 4]], [10, 100], 5, mode="fma").tolist()
    [[15, 205], [35, 405]]
    >>> elemwise([7, -7], 3, mode="remainder").tolist()
    [1, 2]
    """
    constant_b = constant_c = None
    if b is not None and isinstance(b, _NUMBERS):
        b, constant_b = None, b
    if c is not None and isinstance(c, _NUMBERS):
        c, constant_c = None, c
    return _core.Elemwise((a, b, c), (mode, constant_b, constant_c), handle, out, dtype=dtype)
