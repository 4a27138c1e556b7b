"""Gathers along an axis, the scatters, and histograms."""

from typing import Literal

from tenon import _core
from tenon._core import Handle
from tenon._typing import Array, ArrayLike, Bounds, Reduction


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
