"""Selection by a mask or by order, and running sums and products.

In Tenon's order, NaN is largest, -0.0 equals 0.0, and ties go to the lowest index.
"""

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
    "BoundedUniqueResult",
    "BoundedValues",
    "BoundedValuesAndIndex",
    "UniqueResult",
    "ValuesAndIndex",
    "argmax",
    "argmin",
    "cond_take",
    "cumprod",
    "cumprod_backward",
    "cumsum",
    "search_sorted",
    "sort",
    "top_k",
    "unique",
]


class ValuesAndIndex(NamedTuple):
    values: Array
    index: Array


class BoundedValues(NamedTuple):
    values: Array
    count: Array


class BoundedValuesAndIndex(NamedTuple):
    values: Array
    index: Array
    count: Array


class UniqueResult(NamedTuple):
    values: Array
    inverse: Array
    counts: Array


class BoundedUniqueResult(NamedTuple):
    values: Array
    inverse: Array
    counts: Array
    count: Array


@overload
def cond_take(
    src: ArrayLike,
    mask: ArrayLike,
    *,
    return_index: Literal[False] = False,
    capacity: None = None,
    handle: Handle | None = ...,
) -> Array: ...


@overload
def cond_take(
    src: ArrayLike,
    mask: ArrayLike,
    *,
    return_index: Literal[True],
    capacity: None = None,
    handle: Handle | None = ...,
) -> ValuesAndIndex: ...


@overload
def cond_take(
    src: ArrayLike,
    mask: ArrayLike,
    *,
    return_index: Literal[False] = False,
    capacity: int,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> BoundedValues: ...


@overload
def cond_take(
    src: ArrayLike,
    mask: ArrayLike,
    *,
    return_index: Literal[True],
    capacity: int,
    fill_value: int = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> BoundedValuesAndIndex: ...


def cond_take(
    src: ArrayLike,
    mask: ArrayLike,
    *,
    return_index: bool = False,
    capacity: int | None = None,
    fill_value: int = -1,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """The elements of `src` where `mask`, which broadcasts, is non-zero, in row-major order.

    `return_index=True` adds their flat positions. A `capacity` fixes their number, and adds the
    true `count`: the rest is dropped, or padded with zeros and `fill_value`.

    >>> cond_take([[10, 11], [12, 13]], [False, True]).tolist()
    [11, 13]
    """
    exact, bounded = (
        (ValuesAndIndex, BoundedValuesAndIndex) if return_index else (None, BoundedValues)
    )
    returns = exact if capacity is None else bounded
    return _core.CondTake((src, mask), (capacity, fill_value), handle, out, returns)


def top_k(
    src: ArrayLike,
    *,
    k: int,
    axis: int = -1,
    largest: bool = True,
    handle: Handle | None = None,
    out: Outputs = None,
) -> ValuesAndIndex:
    """The `k` largest or smallest elements along `axis`, sorted, and their positions on it.

    >>> top_k([2, 7, 5, 7], k=3).index.tolist()
    [1, 3, 2]
    """
    return _core.TopK((src,), (k, axis, largest), handle, out, ValuesAndIndex)


def sort(
    src: ArrayLike,
    *,
    axis: int = -1,
    descending: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> ValuesAndIndex:
    """The elements sorted along `axis`, stably in both directions, and their positions on it.

    >>> sort([2, 7, 5, 2]).index.tolist()
    [0, 3, 2, 1]
    """
    return _core.Sort((src,), (axis, descending), handle, out, ValuesAndIndex)


def argmax(
    src: ArrayLike,
    *,
    axis: int = -1,
    keepdims: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The position along `axis` of the first NaN, or else of the first maximum, as int64.

    >>> argmax([[2, 7, 7], [3, 1, 0]]).tolist()
    [1, 0]
    """
    return _core.Argmax((src,), (axis, keepdims), handle, out)


def argmin(
    src: ArrayLike,
    *,
    axis: int = -1,
    keepdims: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The position along `axis` of the first NaN, or else of the first minimum, as int64.

    >>> argmin([[2, 7, 2], [3, 1, 0]]).tolist()
    [0, 2]
    """
    return _core.Argmin((src,), (axis, keepdims), handle, out)


def cumsum(
    src: ArrayLike,
    *,
    axis: int = -1,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: Literal["int32", "int64", "float32", "float64"] | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The running sums along `axis`. `out=src` works in place.

    They have the dtype of `src`, or int64 for bool, unless `dtype` or `out` is wider.

    >>> cumsum([1, 2, 3], exclusive=True).tolist()
    [0, 1, 3]
    """
    return _core.Cumsum((src,), (axis, exclusive, reverse), handle, out, dtype=dtype)


def cumprod(
    src: ArrayLike,
    *,
    axis: int = -1,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: Literal["int32", "int64", "float32", "float64"] | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The running products along `axis`, with the dtypes of `cumsum`. `out=src` works in place.

    >>> cumprod([2, 3, 4], exclusive=True).tolist()
    [1, 2, 6]
    """
    return _core.Cumprod((src,), (axis, exclusive, reverse), handle, out, dtype=dtype)


def cumprod_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    *,
    axis: int = -1,
    exclusive: bool = False,
    reverse: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `cumprod`, for floats. It does not divide, so `src` may have zeros.

    >>> cumprod_backward([1.0, 1.0, 1.0], [2.0, 0.0, 3.0]).tolist()
    [1.0, 8.0, 0.0]
    """
    return _core.CumprodBackward((grad_dst, src), (axis, exclusive, reverse), handle, out)


@overload
def unique(
    src: ArrayLike, *, capacity: None = None, handle: Handle | None = ...
) -> UniqueResult: ...


@overload
def unique(
    src: ArrayLike, *, capacity: int, handle: Handle | None = ..., out: Outputs = ...
) -> BoundedUniqueResult: ...


def unique(
    src: ArrayLike,
    *,
    capacity: int | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> UniqueResult | BoundedUniqueResult:
    """The sorted distinct `values`, their `counts`, and the `inverse`: `values[inverse]` is `src`,
    flattened. NaNs merge, as do the two zeros.

    A `capacity` fixes the length of `values` and `counts`, and adds the true `count`.

    >>> [x.tolist() for x in unique([7, 2, 7])]
    [[2, 7], [1, 0, 1], [1, 2]]
    """
    returns = UniqueResult if capacity is None else BoundedUniqueResult
    return _core.Unique((src,), (capacity,), handle, out, returns)


def search_sorted(
    sorted: ArrayLike,
    values: ArrayLike,
    *,
    right: bool = False,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """How many elements of `sorted` are less than each of `values`, or with `right` not greater.

    `sorted` is a vector, or has a row for each row of `values`. `dtype` may be "int32".

    >>> search_sorted([1, 3, 3, 7], [3, 9]).tolist()
    [1, 4]
    """
    return _core.SearchSorted((sorted, values), (right,), handle, out, dtype=dtype)
