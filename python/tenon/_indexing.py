"""The core indexing operators."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._typing import Array, ArrayLike, Bounds, Outputs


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
    result = _core.NonZero((src,), (index_dtype, order, capacity, fill_value), handle, out)
    return result[0] if capacity is None else NonZeroResult(*result)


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
