"""Arrays made from a few numbers, and copies of arrays.

A function with no array input makes its result in the library and on the device of `like` or
`out`, and otherwise in NumPy.
"""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    Arrays,
    DType,
    Ints,
    Outputs,
)

__all__ = [
    "BoundedRepeats",
    "arange",
    "concat",
    "fill",
    "fold",
    "pad",
    "pad_backward",
    "relayout",
    "repeat_interleave",
    "unfold",
]


class BoundedRepeats(NamedTuple):
    dst: Array
    count: Array


def fill(
    shape: Ints | None = None,
    value: float = 0.0,
    *,
    dtype: DType | None = None,
    like: Array | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """An array of `value`, converted as `relayout` would.

    `shape` and `dtype` default to those of `out`, or else to a scalar of bool, int64 or float32,
    as `value` is. `like` gives the library and the device, and nothing else.

    >>> fill((2, 3), 7).tolist()
    [[7, 7, 7], [7, 7, 7]]
    """
    if dtype is None and out is None and isinstance(value, bool):
        dtype = "bool"
    return _core.Fill((), (value,), handle, out, dtype=dtype, shape=shape, like=like)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    like: Array | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`start + i * step`, for as long as that lies before `stop`. One number alone is the stop.

    `dtype` defaults to that of `out`, or else to int64 for integers and float32 otherwise. `like`
    gives the library and the device, and nothing else.

    >>> arange(1, 2, 0.25).tolist()
    [1.0, 1.25, 1.5, 1.75]
    """
    parameters = (0, start, step) if stop is None else (start, stop, step)
    return _core.Arange((), parameters, handle, out, dtype=dtype, like=like)


def relayout(
    src: ArrayLike,
    *,
    dtype: DType | None = None,
    row_major: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """A copy of `src` in another dtype or layout: that of `out`, row-major, or else its own.

    With views it is also transpose, tile and split. Floats round to nearest even, and integers
    wrap. Float to integer truncates and saturates, with NaN giving 0.

    >>> relayout([1.9, -300.0], dtype="int8").tolist()
    [1, -128]
    """
    return _core.Relayout((src,), (row_major,), handle, out, dtype=dtype)


def concat(
    src: Arrays, *, axis: int = 0, handle: Handle | None = None, out: Array | None = None
) -> Array:
    """The arrays of `src` joined along `axis`. They agree in dtype and in all other extents.

    >>> concat([[[1], [2]], [[3, 4], [5, 6]]], axis=1).tolist()
    [[1, 3, 4], [2, 5, 6]]
    """
    return _core.Concat((src,), (axis,), handle, out)


@overload
def repeat_interleave(
    src: ArrayLike,
    repeats: ArrayLike,
    *,
    axis: int = ...,
    capacity: None = None,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def repeat_interleave(
    src: ArrayLike,
    repeats: ArrayLike,
    *,
    axis: int = ...,
    capacity: int,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> BoundedRepeats: ...


def repeat_interleave(
    src: ArrayLike,
    repeats: ArrayLike,
    *,
    axis: int = 0,
    capacity: int | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """Each slice of `src` along `axis`, as many times as `repeats` says for it, or for all.

    A `capacity` fixes the extent of the result, which zeros pad, and adds the true `count`.

    >>> repeat_interleave([5, 6, 7], [2, 0, 1]).tolist()
    [5, 5, 7]
    """
    returns = None if capacity is None else BoundedRepeats
    return _core.RepeatInterleave((src, repeats), (axis, capacity), handle, out, returns)


def pad(
    src: ArrayLike,
    *,
    before: Ints | None = None,
    after: Ints | None = None,
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float = 0,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`src` with elements added at both ends of some axes, or cropped by negative amounts.

    `before` and `after` each list amounts for the last axes, in the order of the axes. `value` is
    for "constant", and "reflect" does not repeat the edge.

    >>> pad([[1, 2, 3]], before=2, after=(1, -1), mode="reflect").tolist()
    [[3, 2, 1, 2], [3, 2, 1, 2]]
    """
    return _core.Pad((src,), (before, after, mode, value), handle, out)


def pad_backward(
    grad_dst: ArrayLike,
    *,
    before: Ints | None = None,
    after: Ints | None = None,
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `pad` with the same parameters.

    >>> pad_backward([1.0, 2.0, 4.0, 8.0], before=2, mode="replicate").tolist()
    [7.0, 8.0]
    """
    return _core.PadBackward((grad_dst,), (before, after, mode), handle, out)


def unfold(
    src: ArrayLike,
    *,
    window: Ints = 1,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The sliding windows of `src` as columns: [N, C * the elements of a window, the windows].

    `src` is [N, C] and one to three spatial axes. Each list has a value for every spatial axis, or
    one for them all; `padding` may have twice as many: all those before, then all those after.
    `stride` and `dilation` default to 1. The gradient is `fold`.

    >>> unfold([[[1, 2, 3]]], window=2).tolist()
    [[[1, 2], [2, 3]]]
    """
    return _core.Unfold((src,), (window, stride, padding, dilation), handle, out)


def fold(
    src: ArrayLike,
    *,
    output_size: Ints,
    window: Ints = 1,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Sums the windows that `unfold` gives back into an image. Each is the other's gradient.

    `output_size` has an extent for each spatial axis of that image.

    >>> fold([[[1.0, 2.0], [2.0, 3.0]]], output_size=3, window=2).tolist()
    [[[1.0, 4.0, 3.0]]]
    """
    return _core.Fold((src,), (output_size, window, stride, padding, dilation), handle, out)
