"""Gathers along an axis, scatters and histograms, with each peer's ways to spell them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import tenon
from peers.data import MI, Shape, floats, integers, job_for, scaled, shape_text, touched_bytes, zipf
from peers.machine import Call, Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import compiled, cub, onnx_runtime


def _spread(m: Machine, kind: str, limit: int, shape: Shape) -> Any:
    if kind == "all equal":
        return m.xp.full(shape, limit // 2, np.int64)
    return (zipf if kind == "Zipf" else integers)(m, limit, shape)


def _handle(m: Machine, atomics: bool) -> tenon.Handle:
    return tenon.Handle.cuda(allow_nondeterministic=True) if atomics else m.handle


def _in_mode(atomics: bool, function: Callable[..., Any], *arguments: Any) -> Call:
    """A PyTorch call that is repeatable, unless Tenon's is not."""

    def run() -> Any:
        torch.use_deterministic_algorithms(not atomics)
        try:
            return function(*arguments)
        finally:
            torch.use_deterministic_algorithms(False)

    return run


def _add_at(m: Machine, table: Any, where: Any, updates: Any) -> Call:
    return lambda: (m.xp.add.at(table, where, updates), table)[1]


def _in_place(read_bytes: int, touched: int, table: Any, call: Call) -> Job:
    # Summed one by one in f32, millions of updates are off by percents.
    job = Job(read_bytes + 2 * touched, call, call, reset=lambda: table.fill(0), tolerance=0.05)
    job.updated_bytes = touched
    return job


def _rows(m: Machine, width: int, kind: str, dtype: str = "float32") -> tuple[Any, Any, int]:
    """A table, an index of its rows, and the bytes of the lines that those lie in."""
    table = floats(m, (math.ceil(32 * MI * m.scale / width), width), dtype)
    index = _spread(m, kind, len(table), ((8 if width == 1 else 16) * MI * m.scale // width,))
    return table, index, touched_bytes(m, table, index * width, width)


def gather(m: Machine, width: int) -> Job:
    x, index, touched = _rows(m, width, "uniform")
    job, out = job_for(m, index.nbytes + touched, tenon.gather, x, index)
    t, t_index = m.tensor(x), m.tensor(index)
    job.add(
        "PyTorch",
        partial(torch.index_select, t, 0, t_index, out=m.tensor(out)),
        lambda: t[t_index],
    )
    if width == 1:
        job.add("PyTorch", partial(torch.take, t, t_index, out=m.tensor(out.ravel())))
    job.add(m.xp_name, lambda: m.xp.take(x, index, 0, out=out, **m.unbuffered))
    if isinstance(m, Cpu):
        job.add("ONNX Runtime", onnx_runtime(m.threads, "Gather", [x, index], out))
    else:
        job.add("torch.compile", compiled(lambda v, at: v[at], t, t_index))
    return job


def scatter_add(m: Machine, width: int, kind: str, dtype: str, atomics: bool) -> Job:
    table, index, touched = _rows(m, width, kind, dtype)
    updates = floats(m, (len(index), width), dtype)
    call = partial(
        tenon.scatter, table, index, updates, reduction="add", out=table, handle=_handle(m, atomics)
    )
    job = _in_place(index.nbytes + updates.nbytes, touched, table, call)
    t, t_index, t_updates = m.tensor(table), m.tensor(index), m.tensor(updates)
    job.add(
        "PyTorch",
        _in_mode(atomics, t.index_add_, 0, t_index, t_updates),
        _in_mode(atomics, t.scatter_add_, 0, t_index[:, None].expand(-1, width), t_updates),
    )
    if atomics or isinstance(m, Cpu):
        job.add(m.xp_name, _add_at(m, table, index, updates))
    return job


def scatter_nd(m: Machine, width: int, atomics: bool) -> Job:
    rows, flat, touched = _rows(m, width, "uniform")
    table = rows.reshape(-1, 32, width)
    key = flat // 32, flat % 32
    index, updates = m.xp.stack(key, 1), floats(m, (len(flat), width))
    options: Any = {"reduction": "add", "out": table, "handle": _handle(m, atomics)}
    call = partial(tenon.scatter_nd, table, index, updates, **options)
    job = _in_place(index.nbytes + updates.nbytes, touched, table, call)
    t, t_key, t_updates = m.tensor(table), tuple(map(m.tensor, key)), m.tensor(updates)
    job.add(
        "PyTorch",
        _in_mode(atomics, t.index_put_, t_key, t_updates, True),
        _in_mode(
            atomics, lambda: t.view(-1, width).index_add_(0, t_key[0] * 32 + t_key[1], t_updates)
        ),
    )
    if atomics or isinstance(m, Cpu):
        job.add(m.xp_name, _add_at(m, table, key, updates))
    return job


def _elements(m: Machine, shape: Shape, axis: int) -> tuple[Any, Any, int]:
    """A matrix, an index a quarter as long on `axis`, and the bytes of the lines that it picks."""
    x = floats(m, scaled(m, shape))
    extents = tuple(n // 4 if i == axis else n for i, n in enumerate(x.shape))
    index = integers(m, x.shape[axis], extents)
    where = list(m.xp.indices(extents))
    where[axis] = index
    return x, index, touched_bytes(m, x, m.xp.ravel_multi_index(tuple(where), x.shape), 1)


def gather_elements(m: Machine, shape: Shape, axis: int) -> Job:
    x, index, touched = _elements(m, shape, axis)
    job, out = job_for(m, index.nbytes + touched, tenon.gather_elements, x, index, axis=axis)
    t, t_index = m.tensor(x), m.tensor(index)
    job.add("PyTorch", partial(torch.gather, t, axis, t_index, out=m.tensor(out)))
    job.add(m.xp_name, lambda: m.xp.take_along_axis(x, index, axis))
    if isinstance(m, Cpu):
        run = onnx_runtime(m.threads, "GatherElements", [x, index], out, axis=axis)
        job.add("ONNX Runtime", run)
    else:
        job.add("torch.compile", compiled(lambda v, at: v.gather(axis, at), t, t_index))
    return job


def scatter_elements(m: Machine, shape: Shape, axis: int, atomics: bool) -> Job:
    x, index, touched = _elements(m, shape, axis)
    updates = floats(m, index.shape)
    options: Any = {"axis": axis, "reduction": "add", "out": x, "handle": _handle(m, atomics)}
    call = partial(tenon.scatter_elements, x, index, updates, **options)
    job = _in_place(index.nbytes + updates.nbytes, touched, x, call)
    add = m.tensor(x).scatter_add_
    job.add("PyTorch", _in_mode(atomics, add, axis, m.tensor(index), m.tensor(updates)))
    if x.ndim == 1 and (atomics or isinstance(m, Cpu)):
        job.add(m.xp_name, _add_at(m, x, index, updates))
    return job


def bincount(m: Machine, bins: int, kind: str, weighted: bool) -> Job:
    index = _spread(m, kind, bins, (16 * MI * m.scale,))
    weights = floats(m, index.shape) if weighted else None
    inputs = [index] if weights is None else [index, weights]
    # On a GPU, no peer sums weights repeatably.
    handle = _handle(m, weighted and not isinstance(m, Cpu))
    read = sum(array.nbytes for array in inputs)
    job, out = job_for(m, read, tenon.bincount, *inputs, bins=bins, handle=handle)
    job.tolerance = 1e-3 if weighted else 0
    job.add("PyTorch", partial(torch.bincount, *map(m.tensor, inputs), minlength=bins))
    job.add(m.xp_name, lambda: m.xp.bincount(index, weights, bins))
    if not isinstance(m, Cpu) and not weighted:
        job.add("CUB", cub(m, "histogram", [index, out], [index.size, bins], out))
    return job


def workloads(device: str) -> list[Workload]:
    rows = Workloads("Gathers and scatters")
    for width in (1, 4, 32, 768):
        rows.add(f"Gather, rows of {width}", gather, width)
    matrices: list[tuple[Shape, int]] = [((32 * MI,), 0), ((8192, 4096), 0), ((8192, 4096), 1)]
    for shape, axis in matrices:
        rows.add(f"GatherElements {shape_text(shape)}, axis {axis}", gather_elements, shape, axis)
    for atomics in (False, True) if device == "gpu" else (False,):
        rows.group = "Scatters with atomics" if atomics else rows.group
        mode = ", atomics" if atomics else ""
        for width in (4, 32, 768):
            for kind in ("uniform", "Zipf", "all equal"):
                name = f"Scatter add, rows of {width}, {kind}{mode}"
                rows.add(name, scatter_add, width, kind, "float32", atomics)
        rows.add(f"Scatter add, rows of 25{mode}", scatter_add, 25, "uniform", "float32", atomics)
        rows.add(f"ScatterND add, 2 x rows of 32{mode}", scatter_nd, 32, atomics)
        for shape, axis in matrices:
            name = f"ScatterElements add {shape_text(shape)}, axis {axis}{mode}"
            rows.add(name, scatter_elements, shape, axis, atomics)
    rows.group = "Gathers and scatters"
    rows.add("Scatter add float16, rows of 768", scatter_add, 768, "uniform", "float16", False)
    for bins, kind in ((4096, "uniform"), (65536, "uniform"), (65536, "Zipf")):
        rows.add(f"Bincount, {bins} bins, {kind}", bincount, bins, kind, False)
    rows.add("Bincount, 4096 bins, weighted", bincount, 4096, "uniform", True)
    return rows
