"""Reductions over axes, and their gradients."""

from typing import Literal, NamedTuple, TypeAlias

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    DType,
    Ints,
    Outputs,
)

__all__ = ["VarianceAndMean", "reduce", "reduce_backward", "variance", "variance_backward"]

ReduceMode: TypeAlias = Literal[
    "sum", "mean", "product", "max", "min", "sum_of_squares", "log_sum_exp", "any", "all"
]


class VarianceAndMean(NamedTuple):
    dst: Array
    mean: Array


def reduce(
    src: ArrayLike,
    addend: ArrayLike | None = None,
    *,
    mode: ReduceMode = "sum",
    axes: Ints | None = None,
    keepdims: bool = False,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`mode` of `src` over `axes`, by default all. An empty list of axes reduces nothing.

    The result has the dtype of `src`, except that "any" and "all" give bool, and sums and products
    of bool give int64. `dtype`, `out` or `addend` can widen 16-bit floats to float32, and integers
    to int64. `addend` is added to a sum or a mean, and `out=addend` accumulates in place.

    >>> reduce([[1, 2], [3, 4]], mode="max", axes=1).tolist()
    [2, 4]
    """
    return _core.Reduce((src, addend), (mode, axes, keepdims), handle, out, dtype=dtype)


def reduce_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    *,
    mode: ReduceMode = "sum",
    axes: Ints | None = None,
    keepdims: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `reduce`, for floats. Ties for "max" or "min" share it equally.

    "sum" and "mean" do not read `src`, so any broadcast view of its shape will do.

    >>> reduce_backward(1.0, [2.0, 7.0, 7.0], mode="max").tolist()
    [0.0, 0.5, 0.5]
    """
    return _core.ReduceBackward((grad_dst, src), (mode, axes, keepdims), handle, out)


def variance(
    src: ArrayLike,
    *,
    axes: Ints | None = None,
    correction: float = 1,
    keepdims: bool = False,
    root: bool = False,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> VarianceAndMean:
    """The variance and the mean of floats over `axes`, by default all, from one pass.

    The squares are divided by their number less `correction`. `root=True` gives the standard
    deviation. A large mean costs no accuracy. `dtype` can widen 16-bit floats to float32.

    >>> [x.tolist() for x in variance([[1.0, 2.0, 6.0], [4.0, 4.0, 4.0]], axes=1)]
    [[7.0, 0.0], [3.0, 4.0]]
    """
    parameters = axes, correction, keepdims, root
    return _core.Variance((src,), parameters, handle, out, VarianceAndMean, dtype=dtype)


def variance_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    grad_mean: ArrayLike | None = None,
    *,
    axes: Ints | None = None,
    correction: float = 1,
    keepdims: bool = False,
    root: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `variance`, through its first result and, with `grad_mean`, its second.

    >>> variance_backward(1.0, [1.0, 2.0, 6.0]).tolist()
    [-2.0, -1.0, 3.0]
    """
    parameters = axes, correction, keepdims, root
    return _core.VarianceBackward((grad_dst, src, grad_mean), parameters, handle, out)
