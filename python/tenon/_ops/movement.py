"""Arrays made from a few numbers, and copies of arrays.

A function with no array input makes its result in the library and on the device of `like` or
`out`, and otherwise in NumPy.
"""

from typing import Any, NamedTuple, overload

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

__all__ = ["BoundedRepeats", "arange", "concat", "fill", "relayout", "repeat_interleave"]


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

    With views it is also transpose, tile, pad and split. Floats round to nearest even, and integers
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
