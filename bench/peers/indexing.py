"""The core indexing workloads, with each peer's ways to spell them."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

import tenon
from peers.data import MI, Shape, floats, integers, job_for, scaled, shape_text, touched_bytes, zipf
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import compiled, cub, onnx_runtime


def nonzero(
    m: Machine, shape: Shape, dtype: str, density: float, order: str = "by_dimension"
) -> Job:
    xp = m.xp
    x = floats(m, scaled(m, shape), dtype, density)
    t = m.tensor(x)
    call: Any = partial(tenon.nonzero, x, handle=m.handle)
    count = int(xp.count_nonzero(x))
    out = call(order=order, capacity=count)
    job = Job(
        x.nbytes + out.index.nbytes,
        lambda: call(order=order, capacity=count, out=out).index,
        partial(call, order=order),
    )

    rows = m.tensor(xp.zeros((count, x.ndim), np.int64))

    def flat() -> Any:
        return xp.flatnonzero(x if dtype == "bool" else x != 0)

    if order == "by_element":
        job.add("PyTorch", lambda: torch.nonzero(t, out=rows), t.nonzero)
        job.add(
            m.xp_name,
            lambda: xp.argwhere(x),
            lambda: xp.stack(xp.unravel_index(flat(), x.shape), 1),
        )
        return job
    columns = xp.zeros((x.ndim, count), np.int64)
    t_columns = m.tensor(xp.zeros_like(columns))
    job.add(
        "PyTorch",
        lambda: torch.nonzero(t, out=rows).T,
        lambda: torch.nonzero(t, out=t_columns.T).T,  # The order in which its CUDA kernel writes.
        lambda: t.nonzero().T,
        lambda: torch.nonzero_static(t, size=count).T,
    )
    job.add(
        m.xp_name,
        lambda: xp.nonzero(x),
        flat if x.ndim == 1 else lambda: xp.unravel_index(flat(), x.shape),
    )
    if isinstance(m, Cpu):
        job.add("ONNX Runtime", onnx_runtime(m.threads, "NonZero", [x], columns))
    elif x.ndim == 1:
        arrays = [x, columns, xp.zeros(1, np.int64)]
        job.add("CUB", cub(m, f"nonzero_{dtype}", arrays, [x.size], columns))
    return job


def count_nonzero(m: Machine, shape: Shape, dtype: str, axis: int | None) -> Job:
    square = shape == (4096, 4096) and m.scale == 8
    x = floats(m, (8192, 16384) if square else scaled(m, shape), dtype, 0.5)
    t = m.tensor(x)
    job, _ = job_for(m, x.nbytes, tenon.count_nonzero, x, axes=axis)
    job.add("PyTorch", lambda: torch.count_nonzero(t, axis), lambda: (t != 0).sum(axis))
    job.add(
        m.xp_name, lambda: m.xp.count_nonzero(x, axis), lambda: m.xp.count_nonzero(x != 0, axis)
    )
    if not isinstance(m, Cpu):
        job.add("torch.compile", compiled(lambda v: torch.count_nonzero(v, axis), t))
    return job


def csr_nnz(m: Machine, axis: int) -> Job:
    xp, columns, rows = m.xp, 1 << 16, MI * m.scale
    indptr = xp.zeros(rows + 1, np.int32)
    indptr[1:] = xp.cumsum(integers(m, 33, (rows,)))
    indices = integers(m, columns, (int(indptr[-1]),), "int32")
    if axis == 0:
        inputs = indptr, indices
        job, _ = job_for(
            m, indptr.nbytes + indices.nbytes, tenon.csr_nnz, *inputs, axis=0, columns=columns
        )
        job.add("PyTorch", partial(torch.bincount, m.tensor(indices), minlength=columns))
        job.add(m.xp_name, lambda: xp.bincount(indices, minlength=columns))
    else:
        job, out = job_for(m, indptr.nbytes, tenon.csr_nnz, indptr, axis=1)
        ends, starts = indptr[1:], indptr[:-1]
        job.add("PyTorch", partial(torch.sub, m.tensor(ends), m.tensor(starts), out=m.tensor(out)))
        job.add(m.xp_name, lambda: xp.subtract(ends, starts, out=out))
    if isinstance(m, Cpu):
        import scipy.sparse

        matrix = scipy.sparse.csr_matrix(
            (np.ones(len(indices), bool), indices, indptr), (rows, columns)
        )
        job.add("SciPy", lambda: matrix.getnnz(axis))
    return job


def gather_nd(m: Machine, arity: int, width: int, skewed: bool = False) -> Job:
    xp = m.xp
    extents = (math.ceil(32 * MI * m.scale / width / 32 ** (arity - 1)), *[32] * (arity - 1))
    count = (8 if width == 1 else 16) * MI * m.scale // width
    x = floats(m, extents if width == 1 else (*extents, width))
    flat = integers(m, math.prod(extents), (count,))
    if skewed:
        flat = zipf(m, math.prod(extents), (count,))
    key = tuple(xp.ascontiguousarray(axis) for axis in xp.unravel_index(flat, extents))
    index = xp.stack(key, 1)
    job, out = job_for(
        m, index.nbytes + touched_bytes(m, x, flat * width, width), tenon.gather_nd, x, index
    )

    table = x.reshape(-1, *x.shape[arity:])
    t, t_table, t_out, t_key = (
        m.tensor(x),
        m.tensor(table),
        m.tensor(out),
        tuple(map(m.tensor, key)),
    )

    def flatten(coordinates: Any) -> Any:
        result = coordinates[0]
        for axis in coordinates[1:]:
            result = result * 32 + axis
        return result

    job.add(
        "PyTorch",
        lambda: t[t_key],
        lambda: torch.index_select(t_table, 0, flatten(t_key), out=t_out),
    )
    if width == 1:
        job.add("PyTorch", lambda: torch.take(t, flatten(t_key), out=t_out))
    job.add(
        m.xp_name, lambda: x[key], lambda: xp.take(table, flatten(key), 0, out=out, **m.unbuffered)
    )
    if isinstance(m, Cpu):
        job.add("ONNX Runtime", onnx_runtime(m.threads, "GatherND", [x, index], out))
        if arity == 1:
            job.add("ONNX Runtime", onnx_runtime(m.threads, "Gather", [x, flat], out))
    else:
        job.add("torch.compile", compiled(lambda v, *at: v[at], t, *t_key))
    return job


def _picks(m: Machine, shape: Shape) -> tuple[Any, Any, int]:
    """A table, an index for its axis 1 with that axis kept, and the bytes of the lines it picks."""
    x = floats(m, scaled(m, shape))
    index = integers(m, shape[1], (len(x), 1, *shape[2:]))
    inner = math.prod(shape[2:])
    position = m.xp.arange(index.size)
    starts = (position // inner * shape[1] + index.ravel()) * inner + position % inner
    return x, index, touched_bytes(m, x, starts, 1)


def one_hot(m: Machine, shape: Shape) -> Job:
    x, index, picked = _picks(m, shape)
    job, out = job_for(m, index.nbytes + picked, tenon.indexing_one_hot, x, index[:, 0], axis=1)
    t, t_index = m.tensor(x), m.tensor(index)
    job.add("PyTorch", partial(torch.gather, t, 1, t_index, out=m.tensor(out)))
    job.add(m.xp_name, lambda: m.xp.take_along_axis(x, index, 1))
    if isinstance(m, Cpu):
        job.add("ONNX Runtime", onnx_runtime(m.threads, "GatherElements", [x, index], out, axis=1))
    else:
        job.add("torch.compile", compiled(lambda v, at: v.gather(1, at), t, t_index))
    return job


def set_one_hot(m: Machine, shape: Shape, in_place: bool) -> Job:
    x, index, picked = _picks(m, shape)
    sub = -floats(m, index.shape)
    t, t_index, t_sub = m.tensor(x), m.tensor(index), m.tensor(sub)
    inputs = x, index[:, 0], sub

    def put(array: Any, source: Any = None) -> Any:
        if source is not None:
            m.xp.copyto(array, source)
        m.xp.put_along_axis(array, index, sub, 1)
        return array

    if in_place:
        call = partial(tenon.indexing_set_one_hot, *inputs, axis=1, out=x, handle=m.handle)
        job = Job(index.nbytes + sub.nbytes + picked, call, call, updated_bytes=picked // 2)
        job.add("PyTorch", lambda: t.scatter_(1, t_index, t_sub))
        job.add(m.xp_name, lambda: put(x))
        return job
    job, out = job_for(
        m, index.nbytes + sub.nbytes + x.nbytes, tenon.indexing_set_one_hot, *inputs, axis=1
    )
    job.add("PyTorch", partial(torch.scatter, t, 1, t_index, t_sub, out=m.tensor(out)))
    job.add(m.xp_name, lambda: put(out, x))
    if isinstance(m, Cpu):
        job.add(
            "ONNX Runtime", onnx_runtime(m.threads, "ScatterElements", [x, index, sub], out, axis=1)
        )
    else:
        job.add("torch.compile", compiled(lambda v, at, s: v.scatter(1, at, s), t, t_index, t_sub))
    return job


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("NonZero")

    def add_count(shape: Shape, dtype: str, axis: int | None) -> None:
        along = "all" if axis is None else f"axis {axis}"
        name = f"CountNonZero {dtype} {shape_text(shape)}, {along}"
        rows.add(name, count_nonzero, shape, dtype, axis)

    def add_nonzero(shape: Shape, dtype: str, density: float, by_element: bool = False) -> None:
        name = f"NonZero {dtype} {shape_text(shape)}, density {density}"
        order = "by_element" if by_element else "by_dimension"
        rows.add(name + ", by element" * by_element, nonzero, shape, dtype, density, order)

    shape: Shape
    for dtype in ("float32", "bool"):
        for shape in ((16 * MI,), (256, 256, 256), (4 * MI, 4)):
            for density in (0.001, 0.1, 0.5):
                add_nonzero(shape, dtype, density)

    rows.group = "The other operators"
    for axis in (None, 0, 1):
        add_count((4096, 4096), "float32", axis)
    rows.add("CsrNnz by column", csr_nnz, 0)
    rows.add("CsrNnz by row", csr_nnz, 1)
    for arity in (1, 2):
        for width in (1, 4, 32, 768):
            rows.add(f"GatherND {arity} x slice {width}", gather_nd, arity, width)
    for shape in ((64, 21, 128, 128), (MI, 64)):
        rows.add(f"IndexingOneHot {shape_text(shape)}", one_hot, shape)
        rows.add(f"IndexingSetOneHot {shape_text(shape)}", set_one_hot, shape, False)
        rows.add(f"IndexingSetOneHot {shape_text(shape)}, in place", set_one_hot, shape, True)

    rows.group = "Odd sizes, short axes and skew"
    add_nonzero((251, 257, 263), "float16", 0.02)
    add_nonzero((251, 257, 263), "float32", 0.3, by_element=True)
    for axis in (0, 1):
        add_count((5_000_011, 3), "float32", axis)
        add_count((2_000_003, 28), "uint8", axis)
    rows.add("GatherND 1 x slice 3", gather_nd, 1, 3)
    rows.add("GatherND 3 x slice 25", gather_nd, 3, 25)
    rows.add("GatherND 1 x slice 32, Zipf", gather_nd, 1, 32, True)
    rows.add("IndexingOneHot [3000017, 10]", one_hot, (3_000_017, 10))
    return rows
