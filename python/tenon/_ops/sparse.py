"""Operators on CSR matrices, on segments of rows, and on layers of experts.

Segment s is the rows from `indptr[s]` up to `indptr[s + 1]`. Bad offsets raise IndexError.
"""

from typing import Any, Literal, NamedTuple, TypeAlias, overload

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    Outputs,
)

__all__ = [
    "BoundedCsr",
    "Csr",
    "MoeCombineGradients",
    "Routing",
    "SegmentsAndIndex",
    "csr_mat_mul",
    "csr_nnz",
    "csr_sampled_mat_mul",
    "csr_to_dense",
    "dense_to_csr",
    "moe_combine",
    "moe_combine_backward",
    "moe_route",
    "moe_route_backward",
    "segment_reduce",
    "segment_reduce_backward",
    "segment_softmax",
    "segment_softmax_backward",
]

Gate: TypeAlias = Literal["softmax", "sigmoid"]
SegmentMode: TypeAlias = Literal["sum", "mean", "max", "min"]


class Csr(NamedTuple):
    indptr: Array
    indices: Array
    values: Array


class BoundedCsr(NamedTuple):
    indptr: Array
    indices: Array
    values: Array
    count: Array


class SegmentsAndIndex(NamedTuple):
    dst: Array
    index: Array


class Routing(NamedTuple):
    gates: Array
    experts: Array
    tokens: Array
    places: Array
    offsets: Array


class MoeCombineGradients(NamedTuple):
    grad_src: Array
    grad_gates: Array


def csr_nnz(
    indptr: ArrayLike,
    indices: ArrayLike | None = None,
    *,
    axis: int | None = None,
    columns: int | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The stored entries of a CSR matrix, as int64: in all, by column (axis 0) or by row (axis 1).

    Explicit zeros and duplicates count. Axis 0 needs `indices` and `columns`. A malformed `indptr`
    raises IndexError, as does a bad column when both `indices` and `columns` are given.

    >>> csr_nnz([0, 3, 3, 4], [2, 0, 2, 1], axis=0, columns=4).tolist()
    [1, 1, 2, 0]
    """
    return _core.CsrNnz((indptr, indices), (axis, columns), handle, out)


@overload
def dense_to_csr(
    src: ArrayLike,
    *,
    index_dtype: Literal["int64", "int32"] = ...,
    capacity: None = None,
    handle: Handle | None = ...,
) -> Csr: ...


@overload
def dense_to_csr(
    src: ArrayLike,
    *,
    index_dtype: Literal["int64", "int32"] = ...,
    capacity: int,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> BoundedCsr: ...


def dense_to_csr(
    src: ArrayLike,
    *,
    index_dtype: Literal["int64", "int32"] = "int64",
    capacity: int | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Csr | BoundedCsr:
    """The non-zero elements of a matrix, in CSR form.

    A `capacity` fixes the length of `indices` and `values`, and adds the true `count`. The result
    is then the valid matrix of the elements that fit.

    >>> [x.tolist() for x in dense_to_csr([[0, 5], [7, 9]])]
    [[0, 1, 3], [1, 0, 1], [5, 7, 9]]
    """
    returns = Csr if capacity is None else BoundedCsr
    return _core.DenseToCsr((src,), (index_dtype, capacity), handle, out, returns)


def csr_to_dense(
    indptr: ArrayLike,
    indices: ArrayLike,
    values: ArrayLike,
    *,
    columns: int,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """A CSR matrix as a dense one. Duplicates add.

    >>> csr_to_dense([0, 1, 3], [1, 0, 0], [5, 7, 9], columns=2).tolist()
    [[0, 5], [16, 0]]
    """
    return _core.CsrToDense((indptr, indices, values), (columns,), handle, out)


def csr_mat_mul(
    indptr: ArrayLike,
    indices: ArrayLike,
    values: ArrayLike | None,
    dense: ArrayLike,
    *,
    reduction: Literal["add", "mean"] = "add",
    transpose: bool = False,
    columns: int | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """A CSR matrix times a dense matrix of floats. With `values=None`, every entry is 1.

    `reduction="mean"` divides each row of the CSR matrix by its number of entries. `transpose=True`
    multiplies by its transpose, which gives the gradient for `dense`, and needs `columns`.
    `dense` may be `[rows, heads, dim]`, and `values` then `[entries, heads]`.

    >>> csr_mat_mul([0, 2], [0, 1], None, [[1.0, 2.0], [3.0, 6.0]], reduction="mean").tolist()
    [[2.0, 4.0]]
    """
    inputs = indptr, indices, values, dense
    return _core.CsrMatMul(inputs, (reduction, transpose, columns), handle, out)


def csr_sampled_mat_mul(
    indptr: ArrayLike,
    indices: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    *,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The dot product of `a[row]` and `b[column]` for each entry of a CSR matrix.

    Both are `[rows, dim]` or `[rows, heads, dim]`. It gives the gradient of `csr_mat_mul`'s values.

    >>> csr_sampled_mat_mul([0, 2], [1, 0], [[1.0, 2.0]], [[3.0, 4.0], [5.0, 6.0]]).tolist()
    [17.0, 11.0]
    """
    return _core.CsrSampledMatMul((indptr, indices, a, b), (), handle, out)


@overload
def segment_reduce(
    src: ArrayLike,
    indptr: ArrayLike,
    *,
    mode: SegmentMode = ...,
    return_index: Literal[False] = False,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def segment_reduce(
    src: ArrayLike,
    indptr: ArrayLike,
    *,
    mode: SegmentMode = ...,
    return_index: Literal[True],
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> SegmentsAndIndex: ...


def segment_reduce(
    src: ArrayLike,
    indptr: ArrayLike,
    *,
    mode: SegmentMode = "sum",
    return_index: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """`mode` of each segment of the rows of `src`. An empty one gives 0.

    For "max" and "min", `return_index=True` adds the first row that has each result, or -1.

    >>> segment_reduce([1.0, 2.0, 4.0], [0, 2, 2, 3], mode="mean").tolist()
    [1.5, 0.0, 4.0]
    """
    returns = SegmentsAndIndex if return_index else None
    return _core.SegmentReduce((src, indptr), (mode,), handle, out, returns)


def segment_reduce_backward(
    grad_dst: ArrayLike,
    indptr: ArrayLike,
    index: ArrayLike | None = None,
    *,
    mode: SegmentMode = "sum",
    rows: int | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `segment_reduce`, for a `src` with this many `rows`, or as many as `out`.

    "max" and "min" need `index`.

    >>> segment_reduce_backward([6.0], [0, 2], mode="mean", rows=3).tolist()
    [3.0, 3.0, 0.0]
    """
    return _core.SegmentReduceBackward((grad_dst, indptr, index), (mode, rows), handle, out)


def segment_softmax(
    src: ArrayLike,
    indptr: ArrayLike,
    *,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The softmax down each column of each segment. `out=src` works in place.

    >>> segment_softmax([7.0, 7.0, 3.0], [0, 2, 3]).tolist()
    [0.5, 0.5, 1.0]
    """
    return _core.SegmentSoftmax((src, indptr), (), handle, out)


def segment_softmax_backward(
    grad_dst: ArrayLike,
    dst: ArrayLike,
    indptr: ArrayLike,
    *,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `segment_softmax`, from its result. `out=grad_dst` works in place.

    >>> segment_softmax_backward([4.0, 0.0], [0.5, 0.5], [0, 2]).tolist()
    [1.0, -1.0]
    """
    return _core.SegmentSoftmaxBackward((grad_dst, dst, indptr), (), handle, out)


def moe_route(
    logits: ArrayLike,
    *,
    k: int = 1,
    gate: Gate = "softmax",
    renormalize: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Routing:
    """Each token's `k` best `experts` and their `gates`, from logits of `[tokens, experts]`.

    The choices are also sorted by expert. `tokens` has the token at each place of that order,
    `places` the place of each choice, and `offsets` the first place of each expert.

    >>> [x.tolist() for x in moe_route([[0.0, 1.0], [1.0, 0.0]], renormalize=True)]
    [[[1.0], [1.0]], [[1], [0]], [1, 0], [[1], [0]], [0, 1, 2]]
    """
    return _core.MoeRoute((logits,), (k, gate, renormalize), handle, out, Routing)


def moe_route_backward(
    grad_gates: ArrayLike,
    logits: ArrayLike,
    experts: ArrayLike,
    *,
    gate: Gate = "softmax",
    renormalize: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `moe_route` for its logits.

    >>> moe_route_backward([[4.0]], [[0.0, 0.0]], [[0]]).tolist()
    [[1.0, -1.0]]
    """
    return _core.MoeRouteBackward((grad_gates, logits, experts), (gate, renormalize), handle, out)


def moe_combine(
    src: ArrayLike,
    places: ArrayLike,
    gates: ArrayLike | None = None,
    *,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """For each token, the sum of the rows of `src` at its `places`, each times its gate.

    >>> moe_combine([[4.0], [8.0]], [[1, 0]], [[0.75, 0.25]]).tolist()
    [[7.0]]
    """
    return _core.MoeCombine((src, places, gates), (), handle, out)


def moe_combine_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    places: ArrayLike,
    tokens: ArrayLike,
    gates: ArrayLike,
    *,
    handle: Handle | None = None,
    out: Outputs = None,
) -> MoeCombineGradients:
    """The gradients of `moe_combine`. `tokens` is that of `moe_route`.

    >>> moe_combine_backward([[2.0]], [[4.0], [8.0]], [[1, 0]], [0, 0], [[0.75, 0.25]])[0].tolist()
    [[0.5], [1.5]]
    """
    inputs = grad_dst, src, places, tokens, gates
    return _core.MoeCombineBackward(inputs, (), handle, out, MoeCombineGradients)
