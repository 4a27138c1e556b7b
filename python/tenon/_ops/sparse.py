"""Operators on CSR matrices. A malformed one raises IndexError."""

from typing import Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    Outputs,
)

__all__ = ["BoundedCsr", "Csr", "csr_mat_mul", "csr_nnz", "csr_to_dense", "dense_to_csr"]


class Csr(NamedTuple):
    indptr: Array
    indices: Array
    values: Array


class BoundedCsr(NamedTuple):
    indptr: Array
    indices: Array
    values: Array
    count: Array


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

    >>> csr_mat_mul([0, 2], [0, 1], None, [[1.0, 2.0], [3.0, 6.0]], reduction="mean").tolist()
    [[2.0, 4.0]]
    """
    inputs = indptr, indices, values, dense
    return _core.CsrMatMul(inputs, (reduction, transpose, columns), handle, out)
