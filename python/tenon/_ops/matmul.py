"""Matrix products."""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    DType,
    Outputs,
)

__all__ = [
    "GroupedGradients",
    "grouped_matrix_mul",
    "grouped_matrix_mul_backward_weight",
    "matrix_mul",
]


class GroupedGradients(NamedTuple):
    grad_b: Array
    grad_bias: Array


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


def grouped_matrix_mul(
    a: ArrayLike,
    b: ArrayLike,
    offsets: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Rows `offsets[g]` up to `offsets[g + 1]` of `a`, times `b[g]`, plus `bias[g]`, for each g.

    Rows in no group give 0. `dtype` may be "float32" for 16-bit factors. The gradient of `a` is
    this function on `grad_dst` and `b.swapaxes(1, 2)`.

    >>> grouped_matrix_mul([[1.0], [2.0], [3.0]], [[[10.0]], [[30.0]]], [0, 2, 3]).tolist()
    [[10.0], [20.0], [90.0]]
    """
    return _core.GroupedMatrixMul((a, b, offsets, bias), (), handle, out, dtype=dtype)


@overload
def grouped_matrix_mul_backward_weight(
    grad_dst: ArrayLike,
    a: ArrayLike,
    offsets: ArrayLike,
    *,
    return_grad_bias: Literal[False] = False,
    dtype: DType | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def grouped_matrix_mul_backward_weight(
    grad_dst: ArrayLike,
    a: ArrayLike,
    offsets: ArrayLike,
    *,
    return_grad_bias: Literal[True],
    dtype: DType | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> GroupedGradients: ...


def grouped_matrix_mul_backward_weight(
    grad_dst: ArrayLike,
    a: ArrayLike,
    offsets: ArrayLike,
    *,
    return_grad_bias: bool = False,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """The gradient of the `b` of `grouped_matrix_mul`, and on request that of its bias.

    `dtype` may be "float32" for 16-bit factors.

    >>> grouped_matrix_mul_backward_weight([[1.0], [1.0]], [[2.0], [3.0]], [0, 2, 2]).tolist()
    [[[5.0]], [[0.0]]]
    """
    returns = GroupedGradients if return_grad_bias else None
    hints = {"grad_b": dtype, "grad_bias": dtype}
    inputs = grad_dst, a, offsets
    return _core.GroupedMatrixMulBackwardWeight(inputs, (), handle, out, returns, hints=hints)
