"""Matrix products."""

from typing import Literal

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    DType,
)

__all__ = ["matrix_mul"]


def matrix_mul(
    a: ArrayLike,
    b: ArrayLike,
    bias: ArrayLike | None = None,
    addend: ArrayLike | None = None,
    *,
    activation: Literal["none", "relu", "gelu", "gelu_tanh"] = "none",
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`activation(a @ b + bias + addend)`, for rank 2 or more. `out=addend` works in place.

    `dtype` may be "float32" for 16-bit factors.

    >>> matrix_mul([[1.0, 2.0]], [[3.0], [4.0]], [100.0]).tolist()
    [[111.0]]
    """
    return _core.MatrixMul((a, b, bias, addend), (activation,), handle, out, dtype=dtype)
