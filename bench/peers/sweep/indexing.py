"""Specs of gathers, scatters, counts and sparse matrices."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch.nn import functional

import tenon
from peers.sweep.case import Case, Peer, spec
from peers.sweep.draw import Draw
from peers.sweep.reduction import axes_of

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)|index_reduce")


def _sparse_data(d: Draw) -> Any:
    shape = (d.size,) if d.chance(0.25) else d.one_of(d.matrix, d.tokens, d.image)()
    mask = d.mask(shape, d.one_of(0.001, 0.02, 0.2, 0.5))
    return mask if d.chance(0.6) else mask * d.normal(shape, d.float_dtype())


@spec("NonZero")
def nonzero(d: Draw) -> Case:
    x = _sparse_data(d)
    if d.chance(0.5):
        case = Case(tenon.nonzero, [x], {"order": "by_element"}, torch.nonzero)
        return case.also_numpy(np.argwhere)
    case = Case(tenon.nonzero, [x], {}, lambda v: v.nonzero().T)
    return case.also_numpy(lambda v: np.unravel_index(np.flatnonzero(v), v.shape))


@spec("CountNonZero")
def count_nonzero(d: Draw) -> Case:
    x = _sparse_data(d)
    axes = axes_of(d, x) if x.dim() > 1 else (0,)
    case = Case(tenon.count_nonzero, [x], {"axes": axes}, lambda v: torch.count_nonzero(v, axes))
    return case.also_numpy(lambda v: np.count_nonzero(v, None if len(axes) == v.ndim else axes))


def _table(d: Draw) -> tuple[Any, int]:
    """A table of embeddings or of a graph's nodes, and how many of its rows a call touches."""
    count, width = d.with_batch(d.one_of(1, d.narrow(), d.width(), d.width()))
    rows = d.between(max(count // 30, 2), min(count * 30, 30_000_000 // width))
    return d.normal((rows, width), d.float_dtype()), count


@spec("Gather", weight=2)
def gather(d: Draw) -> Case:
    if d.chance(0.75):
        (x, count), axis = _table(d), 0
    else:  # Some of the tokens, channels or columns of an activation.
        x = d.activation()
        axis = d.one_of(1, x.dim() - 1)
        count = max(x.shape[axis] // d.one_of(1, 2, 4), 1)
    inputs = [x, d.index(x.shape[axis], count)]
    case = Case(tenon.gather, inputs, {"axis": axis}, lambda v, at: v.index_select(axis, at))
    case.also(lambda v, at: v[(slice(None),) * axis + (at,)])
    return case.also_numpy(lambda v, at: v.take(at, axis))


@spec("Scatter", weight=2)
def scatter(d: Draw) -> Case:
    x, count = _table(d)
    reduction = d.one_of("add", "add", "add", "none", "max")
    index = d.distinct(len(x), count) if reduction == "none" else d.index(len(x), count)
    inputs = [x, index, d.normal((len(index), x.shape[1]), x.dtype)]

    def in_place(table: Any, *others: Any, **options: Any) -> Any:
        return tenon.scatter(table, *others, **options, out=table)

    def by_elements(table: Any, at: Any, rows: Any) -> Any:
        at = at[:, None].expand_as(rows)
        if reduction == "none":
            return table.scatter_(0, at, rows)
        return table.scatter_reduce_(0, at, rows, "sum" if reduction == "add" else "amax")

    by_rows = {
        "add": lambda table, at, rows: table.index_add_(0, at, rows),
        "none": lambda table, at, rows: table.index_copy_(0, at, rows),
        "max": lambda table, at, rows: table.index_reduce_(0, at, rows, "amax"),
    }
    return Case(in_place, inputs, {"reduction": reduction}, by_rows[reduction]).also(by_elements)


@spec("GatherND", "ScatterND")
def with_coordinates(d: Draw) -> Case:
    rows, count = _table(d)
    inner = min(d.one_of(2, 16, 77), len(rows))
    x = rows[: len(rows) // inner * inner].unflatten(0, (-1, inner))
    flat = d.index(len(x) * inner, count)
    index = torch.stack([flat // inner, flat % inner], 1)

    def apart(table: Any, at: Any, *updates: Any) -> Any:
        return table, tuple(at.T.contiguous()), *updates

    if d.operator == "GatherND":
        return Case(tenon.gather_nd, [x, index], {}, Peer("PyTorch", lambda v, at: v[at], apart))
    inputs = [x, index, d.normal((count, x.shape[2]), x.dtype)]
    peer = Peer("PyTorch", lambda v, at, updates: v.index_put(at, updates, True), apart)
    return Case(tenon.scatter_nd, inputs, {"reduction": "add"}, peer)


@spec("GatherElements", "ScatterElements", weight=2)
def with_elements(d: Draw) -> Case:
    if d.chance(0.5):  # A graph network broadcasts the index of its edges along the features.
        (x, count), axis = _table(d), 0
        index = d.index(len(x), count)[:, None].expand(-1, x.shape[1])
    else:
        x, axis = d.with_axis()
        shape = list(x.shape)
        shape[axis] = max(shape[axis] // d.one_of(1, 2, 8), 1)
        index = d.integers(x.shape[axis], tuple(shape))
    if d.operator == "GatherElements":
        inputs = [x, index]
        return Case(tenon.gather_elements, inputs, {"axis": axis}, lambda v, at: v.gather(axis, at))
    return Case(
        tenon.scatter_elements,
        [x, index, d.normal(index.shape, x.dtype)],
        {"axis": axis, "reduction": "add"},
        lambda v, at, updates: v.scatter_add(axis, at, updates),
    )


@spec("IndexingOneHot", "IndexingSetOneHot")
def one_hot(d: Draw) -> Case:
    x, axis = d.with_axis()
    index = d.integers(x.shape[axis], x.select(axis, 0).shape)

    def with_axis(v: Any, at: Any, *sub: Any) -> Any:
        return v, axis, at.unsqueeze(axis), *sub

    if d.operator == "IndexingOneHot":
        peer = Peer("PyTorch", torch.gather, with_axis)
        return Case(tenon.indexing_one_hot, [x, index], {"axis": axis}, peer)
    inputs = [x, index, d.normal(index.unsqueeze(axis).shape, x.dtype)]
    peer = Peer("PyTorch", torch.scatter, with_axis)
    return Case(tenon.indexing_set_one_hot, inputs, {"axis": axis}, peer)


@spec("Bincount")
def bincount(d: Draw) -> Case:
    bins = d.between(4, min(d.size, 1_000_000))
    inputs = [d.index(bins, d.size), d.normal((d.size,)) if d.chance(0.3) else None]
    case = Case(tenon.bincount, inputs, {"bins": bins}, lambda at, w: at.bincount(w, bins))
    return case.also_numpy(lambda at, w: np.bincount(at, w, bins))


def _structure(d: Draw, entries: int, columns: int) -> list[Any]:
    """`indptr` and `indices` of a matrix with rows of uneven lengths."""
    rows = max(entries // d.one_of(2, 5, 20, 50), 1)
    flat = (d.index(rows, entries) * columns + d.integers(columns, (entries,))).unique()
    return [torch.searchsorted(flat, torch.arange(rows + 1) * columns), flat % columns]


def _to_scipy(columns: int, indptr: Any, indices: Any, values: Any = None) -> Any:
    data = np.ones(len(indices), bool) if values is None else values.numpy()
    return scipy.sparse.csr_matrix((data, indices, indptr), (len(indptr) - 1, columns))


def _to_pytorch(columns: int, indptr: Any, indices: Any, values: Any) -> Any:
    return torch.sparse_csr_tensor(indptr, indices, values, (len(indptr) - 1, columns))


@spec("CsrNnz")
def csr_nnz(d: Draw) -> Case:
    axis, columns = d.one_of(0, 1), d.between(100, d.at_most(8_000_000).size)
    case = Case(
        lambda *csr, **options: tenon.csr_nnz(*csr[: 2 - axis], **options),
        _structure(d, d.size, columns),
        {"axis": axis, "columns": columns if axis == 0 else None},
        lambda indptr, indices: indptr.diff() if axis else indices.bincount(None, columns),
    )
    case.others += [Peer("SciPy", lambda a: a.getnnz(axis), lambda *x: [_to_scipy(columns, *x)])]
    return case


@spec("DenseToCsr", "CsrToDense")
def convert(d: Draw) -> Case:
    shape = d.with_batch(d.width())
    x = d.mask(shape, d.one_of(0.002, 0.02, 0.2)) * d.normal(shape)
    if d.operator == "DenseToCsr":

        def pytorch(v: Any) -> Any:
            matrix = v.to_sparse_csr()
            return matrix.crow_indices(), matrix.col_indices(), matrix.values()

        return Case(tenon.dense_to_csr, [x], {}, pytorch).also_numpy(
            scipy.sparse.csr_matrix, "SciPy"
        )
    columns = shape[1]
    return Case(
        tenon.csr_to_dense,
        list(tenon.dense_to_csr(x)),
        {"columns": columns},
        Peer("PyTorch", lambda a: a.to_dense(), lambda *csr: [_to_pytorch(columns, *csr)]),
        [Peer("SciPy", lambda a: a.toarray(), lambda *csr: [_to_scipy(columns, *csr)])],
    )


@spec("CsrMatMul")
def csr_mat_mul(d: Draw) -> Case:
    entries, width = d.with_batch(d.one_of(4, 7, 16, 32, 40, 64, 100, 128, 256))
    columns, transpose = d.between(max(entries // 30, 8), max(entries, 8)), d.chance(0.3)
    indptr, indices = _structure(d, entries, columns)
    dense = d.normal((len(indptr) - 1 if transpose else columns, width))
    case = Case(
        tenon.csr_mat_mul,
        [indptr, indices, d.normal(indices.shape), dense],
        {"transpose": transpose, "columns": columns},
        Peer(
            "PyTorch",
            lambda a, b: (a.t() if transpose else a) @ b,
            lambda *x: (_to_pytorch(columns, *x[:3]), x[3]),
        ),
        [
            Peer(
                "SciPy",
                lambda a, b: (a.T if transpose else a) @ b,
                lambda *x: (_to_scipy(columns, *x[:3]), x[3].numpy()),
            )
        ],
    )

    def as_bags(starts: Any, at: Any, weights: Any, table: Any) -> Any:
        options: Any = {"per_sample_weights": weights, "include_last_offset": True}
        return functional.embedding_bag(at, table, starts, mode="sum", **options)

    return case if transpose else case.also(as_bags)
