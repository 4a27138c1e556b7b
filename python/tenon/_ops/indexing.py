"""Gathers, scatters and counts."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    Bounds,
    Outputs,
    Reduction,
)

__all__ = [
    "NonZeroResult",
    "bincount",
    "count_nonzero",
    "gather",
    "gather_elements",
    "gather_nd",
    "indexing_one_hot",
    "indexing_set_one_hot",
    "nonzero",
    "scatter",
    "scatter_elements",
    "scatter_nd",
]


class NonZeroResult(NamedTuple):
    """What `nonzero` returns when it is given a capacity."""

    index: Array
    count: Array


@overload
def nonzero(
    src: ArrayLike,
    *,
    index_dtype: Literal["int64", "int32"] = ...,
    order: Literal["by_dimension", "by_element"] = ...,
    capacity: None = None,
    handle: Handle | None = ...,
) -> Array: ...


@overload
def nonzero(
    src: ArrayLike,
    *,
    index_dtype: Literal["int64", "int32"] = ...,
    order: Literal["by_dimension", "by_element"] = ...,
    capacity: int,
    fill_value: int = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> NonZeroResult: ...


def nonzero(
    src: ArrayLike,
    *,
    index_dtype: Literal["int64", "int32"] = "int64",
    order: Literal["by_dimension", "by_element"] = "by_dimension",
    capacity: int | None = None,
    fill_value: int = -1,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Array | NonZeroResult:
    """The coordinates of the non-zero elements, in row-major order.

    They have the shape `[rank, n]`, or with `order="by_element"` the shape `[n, rank]`, which
    `gather_nd` takes. NaN and denormals are non-zero; -0.0 is zero.

    With a `capacity`, n is that capacity: the rest is dropped or padded with `fill_value`, and the
    result is `(index, count)` with the true total. That form never waits for the GPU.

    >>> nonzero([[0, 5], [7, 0]]).tolist()
    [[0, 1], [1, 0]]
    """
    returns = None if capacity is None else NonZeroResult
    return _core.NonZero((src,), (index_dtype, order, capacity, fill_value), handle, out, returns)


def count_nonzero(
    src: ArrayLike,
    *,
    axes: int | Sequence[int] | None = None,
    keepdims: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """How many elements are non-zero along `axes`, as int64. None means all axes, and () none.

    >>> count_nonzero([[0, 5], [7, 9]], axes=1).tolist()
    [1, 2]
    """
    return _core.CountNonZero((src,), (axes, keepdims), handle, out)


def gather_nd(
    src: ArrayLike,
    index: ArrayLike,
    *,
    batch_dims: int = 0,
    bounds: Bounds = "wrap",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The slices of `src` at the coordinates along the last axis of `index`.

    With k coordinates, the result has the shape `index.shape[:-1] + src.shape[batch_dims + k:]`.
    The first `batch_dims` axes of both arrays go together.

    >>> gather_nd([[10, 11], [12, 13]], [[1, 0], [0, -1]]).tolist()
    [12, 11]
    """
    return _core.GatherND((src, index), (batch_dims, bounds), handle, out)


def indexing_one_hot(
    src: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = -1,
    bounds: Bounds = "wrap",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """One element of `src` along `axis`, which the result keeps with extent 1.

    `index` has the shape of `src` without that axis.

    >>> indexing_one_hot([[1, 9, 3], [8, 2, 4]], [2, 0]).tolist()
    [[3], [8]]
    """
    return _core.IndexingOneHot((src, index), (axis, bounds), handle, out)


def indexing_set_one_hot(
    data: ArrayLike,
    index: ArrayLike,
    sub: ArrayLike,
    *,
    axis: int = -1,
    bounds: Bounds = "wrap",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`data`, with `sub` written at the places that `indexing_one_hot` would pick.

    `out=data` updates it in place. If an index is bad, nothing is updated.

    >>> indexing_set_one_hot([[1, 9, 3], [8, 2, 4]], [2, 0], [[0], [0]]).tolist()
    [[1, 9, 0], [0, 2, 4]]
    """
    return _core.IndexingSetOneHot((data, index, sub), (axis, bounds), handle, out)


def gather(
    src: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = 0,
    bounds: Bounds = "wrap",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The slices of `src` at `index` along `axis`, which the axes of `index` replace.

    >>> gather([[10, 11], [12, 13]], [1, 1, 0]).tolist()
    [[12, 13], [12, 13], [10, 11]]
    """
    return _core.Gather((src, index), (axis, bounds), handle, out)


def gather_elements(
    src: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = 0,
    bounds: Bounds = "wrap",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """For each element of `index`, that of `src` with its coordinate on `axis` replaced.

    `index` has the rank of `src`, and off `axis` is no larger.

    >>> gather_elements([[10, 11], [12, 13]], [[1], [0]], axis=1).tolist()
    [[11], [12]]
    """
    return _core.GatherElements((src, index), (axis, bounds), handle, out)


def scatter_nd(
    data: ArrayLike,
    index: ArrayLike,
    updates: ArrayLike,
    *,
    batch_dims: int = 0,
    reduction: Reduction = "none",
    bounds: Bounds = "wrap",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`data`, with `updates` folded in at the places that `gather_nd` would read.

    `out=data` updates it in place. If an index is bad, nothing is updated.

    >>> scatter_nd([[0, 0], [0, 0]], [[1, 0], [1, 0]], [5, 6], reduction="add").tolist()
    [[0, 0], [11, 0]]
    """
    return _core.ScatterND((data, index, updates), (batch_dims, reduction, bounds), handle, out)


def scatter(
    data: ArrayLike,
    index: ArrayLike,
    updates: ArrayLike,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
    bounds: Bounds = "wrap",
    padding_index: int | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`data`, with `updates` folded in at the slices that `gather` would read.

    The slice at `padding_index` takes none. `data` may be float32 while `updates` is 16-bit.
    `out=data` updates it in place. If an index is bad, nothing is updated.

    >>> scatter([0, 0, 0], [2, 0, 2], [5, 6, 7]).tolist()
    [6, 0, 7]
    """
    parameters = axis, reduction, bounds, padding_index
    return _core.Scatter((data, index, updates), parameters, handle, out)


def scatter_elements(
    data: ArrayLike,
    index: ArrayLike,
    updates: ArrayLike,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
    bounds: Bounds = "wrap",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`data`, with `updates` folded in at the places that `gather_elements` would read.

    `out=data` updates it in place. If an index is bad, nothing is updated.

    >>> scatter_elements([[1, 9]], [[0, 1]], [[5, 5]], axis=1, reduction="max").tolist()
    [[5, 9]]
    """
    return _core.ScatterElements((data, index, updates), (axis, reduction, bounds), handle, out)


def bincount(
    index: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    bins: int,
    bounds: Literal["strict", "skip"] = "strict",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """How often each of 0..bins-1 occurs in `index`, as int64, or the sum of its `weights`.

    >>> bincount([1, 3, 1], bins=4).tolist()
    [0, 2, 0, 1]
    """
    return _core.Bincount((index, weights), (bins, bounds), handle, out)
