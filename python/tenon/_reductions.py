"""Reductions over axes and over windows, and their gradients."""

from typing import Any, Literal, NamedTuple, TypeAlias, overload

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._typing import Array, ArrayLike, DType, Ints, Outputs

ReduceMode: TypeAlias = Literal[
    "sum", "mean", "product", "max", "min", "sum_of_squares", "log_sum_exp", "any", "all"
]


class PoolingResult(NamedTuple):
    dst: Array
    index: Array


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
    return _core.Reduce((src, addend), (mode, axes, keepdims), handle, out, (dtype,))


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


@overload
def pooling(
    src: ArrayLike,
    *,
    mode: Literal["max", "average"] = ...,
    window: Ints | None = ...,
    stride: Ints | None = ...,
    padding: Ints | None = ...,
    dilation: Ints | None = ...,
    ceil_mode: bool = ...,
    count_padding: bool = ...,
    output_size: Ints | None = ...,
    return_index: Literal[False] = False,
    index_dtype: Literal["int64", "int32"] | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...
@overload
def pooling(
    src: ArrayLike,
    *,
    mode: Literal["max", "average"] = ...,
    window: Ints | None = ...,
    stride: Ints | None = ...,
    padding: Ints | None = ...,
    dilation: Ints | None = ...,
    ceil_mode: bool = ...,
    count_padding: bool = ...,
    output_size: Ints | None = ...,
    return_index: Literal[True],
    index_dtype: Literal["int64", "int32"] | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> PoolingResult: ...
def pooling(
    src: ArrayLike,
    *,
    mode: Literal["max", "average"] = "max",
    window: Ints | None = None,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    ceil_mode: bool = False,
    count_padding: bool = True,
    output_size: Ints | None = None,
    return_index: bool = False,
    index_dtype: Literal["int64", "int32"] | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """The maximum or the average of each window of `src`: [N, C] and one to three spatial axes.

    With `window`, windows slide, by default a window at a time. With `output_size` they adapt, and
    with neither, one covers all. Each list has a value for every spatial axis, or one for them all;
    `padding` may have twice as many: all those before, then all those after.

    `return_index=True` adds where in the flattened spatial axes each maximum lies, for
    `pooling_backward`. It is int64, unless `index_dtype` or `out` says int32.

    >>> pooling([[[1.0, 5.0, 2.0, 3.0]]], window=2).tolist()
    [[[5.0, 3.0]]]
    """
    parameters = mode, window, stride, padding, dilation, ceil_mode, count_padding, output_size
    if not return_index:
        return _core.Pooling((src,), parameters, handle, out, (None,))
    hints = None, (index_dtype, None)
    return PoolingResult(*_core.Pooling((src,), parameters, handle, out, hints))


def pooling_backward(
    grad_dst: ArrayLike,
    index: ArrayLike | None = None,
    *,
    shape: Ints | None = None,
    mode: Literal["max", "average"] = "max",
    window: Ints | None = None,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    ceil_mode: bool = False,
    count_padding: bool = True,
    output_size: Ints | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `pooling` with the same parameters. "max" needs its `index`.

    `shape` is that of its `src`, and defaults to that of `out`.

    >>> pooling_backward([[[10.0, 20.0]]], [[[1, 3]]], shape=(1, 1, 4), window=2).tolist()
    [[[0.0, 10.0, 0.0, 20.0]]]
    """
    if shape is None and out is None:
        raise LayoutError("PoolingBackward: shape or out must give the shape of grad_src")
    parameters = mode, window, stride, padding, dilation, ceil_mode, count_padding, output_size
    return _core.PoolingBackward((grad_dst, index), parameters, handle, out, ((None, shape),))
