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

    "clamp" is `min(max(a, b), c)`, "fma" `a * b + c` and "swiglu" `silu(a) * b`; "leaky_relu" has
    the slope `b`; "div" truncates integers. For a gradient, `a` is `grad_dst` and the forward's
    operands follow, except that "sigmoid_backward" and "tanh_backward" take its result.

    >>> elemwise([[1, 2], [3, 4]], [10, 100], 5, mode="fma").tolist()
    [[15, 205], [35, 405]]
    """
    constant_b = constant_c = None
    if b is not None and isinstance(b, _NUMBERS):
        b, constant_b = None, b
    if c is not None and isinstance(c, _NUMBERS):
        c, constant_c = None, c
    return _core.Elemwise((a, b, c), (mode, constant_b, constant_c), handle, out, dtype=dtype)
