"""Reductions over windows, and their gradients."""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._typing import Array, ArrayLike, Ints, Outputs

__all__ = ["PoolingResult", "pooling", "pooling_backward"]


class PoolingResult(NamedTuple):
    dst: Array
    index: Array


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
    returns = PoolingResult if return_index else None
    return _core.Pooling((src,), parameters, handle, out, returns, hints={"index": index_dtype})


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
    return _core.PoolingBackward((grad_dst, index), parameters, handle, out, shape=shape)
