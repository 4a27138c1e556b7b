"""The core indexing workloads, with each peer's ways to spell them."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

import tenon
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload
from peers.runtimes import compiled, cub_select, onnx_runtime

Shape = tuple[int, ...]
MI = 1 << 20


def _scaled(m: Machine, shape: Shape) -> Shape:
    return (shape[0] * m.scale, *shape[1:])


def _random(m: Machine, shape: Shape, dtype: str = "float32", density: float = 1) -> Any:
    values = m.xp.random.default_rng(1).random(shape, dtype=np.float32)
    return ((values < density) * (values + 1)).astype(dtype)


def _integers(m: Machine, limit: int, shape: Shape, dtype: str = "int64") -> Any:
    return m.xp.random.default_rng(limit).integers(0, limit, shape).astype(dtype)


def _touched_bytes(m: Machine, table: Any, starts: Any, length: int) -> int:
    """The distinct lines of a table under slices that start at these elements."""
    touched = m.xp.zeros(table.nbytes // m.line_bytes + 2, bool)
    span = length * table.itemsize
    origin = m.tensor(table).data_ptr() % m.line_bytes
    for byte in {*range(0, span, m.line_bytes), span - 1}:
        touched[(origin + starts * table.itemsize + byte) // m.line_bytes] = True
    return int(touched.sum()) * m.line_bytes


def _job(
    m: Machine, read_bytes: int, function: Any, *inputs: Any, **options: Any
) -> tuple[Job, Any]:
    """A job for a call with one output, and a second such output for the peers to write."""
    call = partial(function, *inputs, **options, handle=m.handle)
    out = call().copy()
    return Job(read_bytes + out.nbytes, partial(call, out=out), call), m.xp.zeros_like(out)


def nonzero(
    m: Machine, shape: Shape, dtype: str, density: float, order: str = "by_dimension"
) -> Job:
    xp = m.xp
    x = _random(m, _scaled(m, shape), dtype, density)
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
        job.add("CUB", cub_select(m, x, columns))
    return job


def count_nonzero(m: Machine, shape: Shape, dtype: str, axis: int | None) -> Job:
    square = shape == (4096, 4096) and m.scale == 8
    x = _random(m, (8192, 16384) if square else _scaled(m, shape), dtype, 0.5)
    t = m.tensor(x)
    job, _ = _job(m, x.nbytes, tenon.count_nonzero, x, axes=axis)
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
    indptr[1:] = xp.cumsum(_integers(m, 33, (rows,)))
    indices = _integers(m, columns, (int(indptr[-1]),), "int32")
    if axis == 0:
        inputs = indptr, indices
        job, _ = _job(
            m, indptr.nbytes + indices.nbytes, tenon.csr_nnz, *inputs, axis=0, columns=columns
        )
        job.add("PyTorch", partial(torch.bincount, m.tensor(indices), minlength=columns))
        job.add(m.xp_name, lambda: xp.bincount(indices, minlength=columns))
    else:
        job, out = _job(m, indptr.nbytes, tenon.csr_nnz, indptr, axis=1)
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
    x = _random(m, extents if width == 1 else (*extents, width))
    flat = _integers(m, math.prod(extents), (count,))
    if skewed:
        flat = xp.asarray(np.random.default_rng(1).zipf(1.1, count) * 7919 % math.prod(extents))
    key = tuple(xp.ascontiguousarray(axis) for axis in xp.unravel_index(flat, extents))
    index = xp.stack(key, 1)
    job, out = _job(
        m, index.nbytes + _touched_bytes(m, x, flat * width, width), tenon.gather_nd, x, index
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
    # NumPy buffers `out` unless a mode is given; CuPy has no modes.
    mode = {"mode": "wrap"} if isinstance(m, Cpu) else {}
    job.add(m.xp_name, lambda: x[key], lambda: xp.take(table, flatten(key), 0, out=out, **mode))
    if isinstance(m, Cpu):
        job.add("ONNX Runtime", onnx_runtime(m.threads, "GatherND", [x, index], out))
        if arity == 1:
            job.add("ONNX Runtime", onnx_runtime(m.threads, "Gather", [x, flat], out))
    else:
        job.add("torch.compile", compiled(lambda v, *at: v[at], t, *t_key))
    return job


def _picks(m: Machine, shape: Shape) -> tuple[Any, Any, int]:
    """A table, an index for its axis 1 with that axis kept, and the bytes of the lines it picks."""
    x = _random(m, _scaled(m, shape))
    index = _integers(m, shape[1], (len(x), 1, *shape[2:]))
    inner = math.prod(shape[2:])
    position = m.xp.arange(index.size)
    starts = (position // inner * shape[1] + index.ravel()) * inner + position % inner
    return x, index, _touched_bytes(m, x, starts, 1)


def one_hot(m: Machine, shape: Shape) -> Job:
    x, index, picked = _picks(m, shape)
    job, out = _job(m, index.nbytes + picked, tenon.indexing_one_hot, x, index[:, 0], axis=1)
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
    sub = -_random(m, index.shape)
    t, t_index, t_sub = m.tensor(x), m.tensor(index), m.tensor(sub)
    inputs = x, index[:, 0], sub

    def put(array: Any, source: Any = None) -> Any:
        if source is not None:
            m.xp.copyto(array, source)
        m.xp.put_along_axis(array, index, sub, 1)
        return array

    if in_place:
        call = partial(tenon.indexing_set_one_hot, *inputs, axis=1, out=x, handle=m.handle)
        job = Job(index.nbytes + sub.nbytes + picked, call, call)
        job.add("PyTorch", lambda: t.scatter_(1, t_index, t_sub))
        job.add(m.xp_name, lambda: put(x))
        return job
    job, out = _job(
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


def _text(shape: Shape) -> str:
    extents = (
        f"2^{n.bit_length() - 1}" if n >= MI and n.bit_count() == 1 else str(n) for n in shape
    )
    return f"[{', '.join(extents)}]"


def workloads() -> list[Workload]:
    rows = []

    def add(group: str, name: str, prepare: Any, *arguments: Any) -> None:
        rows.append(Workload(group, name, lambda m: prepare(m, *arguments)))

    def add_count(group: str, shape: Shape, dtype: str, axis: int | None) -> None:
        name = f"CountNonZero {dtype} {_text(shape)}, " + (
            "all" if axis is None else f"axis {axis}"
        )
        add(group, name, count_nonzero, shape, dtype, axis)

    shape: Shape
    for dtype in ("float32", "bool"):
        for shape in ((16 * MI,), (256, 256, 256), (4 * MI, 4)):
            for density in (0.001, 0.1, 0.5):
                add(
                    "NonZero",
                    f"NonZero {dtype} {_text(shape)}, density {density}",
                    nonzero,
                    shape,
                    dtype,
                    density,
                )

    rest = "The other operators"
    for axis in (None, 0, 1):
        add_count(rest, (4096, 4096), "float32", axis)
    add(rest, "CsrNnz by column", csr_nnz, 0)
    add(rest, "CsrNnz by row", csr_nnz, 1)
    for arity in (1, 2):
        for width in (1, 4, 32, 768):
            add(rest, f"GatherND {arity} x slice {width}", gather_nd, arity, width)
    for shape in ((64, 21, 128, 128), (MI, 64)):
        add(rest, f"IndexingOneHot {_text(shape)}", one_hot, shape)
        add(rest, f"IndexingSetOneHot {_text(shape)}", set_one_hot, shape, False)
        add(rest, f"IndexingSetOneHot {_text(shape)}, in place", set_one_hot, shape, True)

    odd = "Odd sizes, short axes and skew"
    shape = (251, 257, 263)
    add(odd, f"NonZero float16 {_text(shape)}, density 0.02", nonzero, shape, "float16", 0.02)
    add(
        odd,
        f"NonZero float32 {_text(shape)}, density 0.3, by element",
        nonzero,
        shape,
        "float32",
        0.3,
        "by_element",
    )
    for axis in (0, 1):
        add_count(odd, (5_000_011, 3), "float32", axis)
        add_count(odd, (2_000_003, 28), "uint8", axis)
    add(odd, "GatherND 1 x slice 3", gather_nd, 1, 3)
    add(odd, "GatherND 3 x slice 25", gather_nd, 3, 25)
    add(odd, "GatherND 1 x slice 32, Zipf", gather_nd, 1, 32, True)
    add(odd, "IndexingOneHot [3000017, 10]", one_hot, (3_000_017, 10))
    return rows
