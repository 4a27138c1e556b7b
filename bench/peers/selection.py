"""Selection, sorting and running sums, with each peer's ways to spell them."""

from functools import partial
from typing import Any

import numpy as np
import torch

import tenon
from peers.data import (
    MI,
    Shape,
    floats,
    integers,
    job_for,
    job_for_several,
    normals,
    scaled,
    shape_text,
    touched_bytes,
)
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import compiled, cub, onnx_runtime


def cond_take(m: Machine, density: float) -> Job:
    x = normals(m, (16 * MI * m.scale,))
    mask = floats(m, x.shape, "bool", density)
    where = m.xp.flatnonzero(mask)
    read = mask.nbytes + touched_bytes(m, x, where, 1)
    job, (t_out,) = job_for_several(m, read, tenon.cond_take, x, mask, capacity=len(where))
    t, t_mask, out = m.tensor(x), m.tensor(mask), m.xp.zeros(len(where), x.dtype)
    job.add("PyTorch", partial(torch.masked_select, t, t_mask, out=t_out), lambda: t[t_mask])
    job.add(
        m.xp_name,
        lambda: x[mask],
        lambda: m.xp.take(x, m.xp.flatnonzero(mask), out=out, **m.unbuffered),
    )
    if isinstance(m, Cpu):
        job.add("ONNX Runtime", onnx_runtime(m.threads, "Compress", [x, mask], out))
    else:
        job.add("CUB", cub(m, "take", [x, mask, out, m.xp.zeros(1, np.int64)], [x.size], out))
    return job


def top_k(m: Machine, shape: Shape, k: int, dtype: str) -> Job:
    xp, x = m.xp, normals(m, scaled(m, shape), dtype)
    job, t_out = job_for_several(m, x.nbytes, tenon.top_k, x, k=k)
    job.compared = 1  # The peers break ties as they like.
    job.add("PyTorch", partial(torch.topk, m.tensor(x), k, out=t_out))

    def partitioned() -> Any:
        index = xp.argpartition(x, -k)[..., -k:]
        order = xp.argsort(-xp.take_along_axis(x, index, -1))
        index = xp.take_along_axis(index, order, -1)
        return xp.take_along_axis(x, index, -1), index

    if isinstance(m, Cpu):  # CuPy's partition is a whole sort.
        job.add(m.xp_name, partitioned)
        outputs = tuple(t.numpy() for t in t_out)
        job.add("ONNX Runtime", onnx_runtime(m.threads, "TopK", [x, np.array([k])], outputs))
    return job


def sort(m: Machine, shape: Shape, dtype: str) -> Job:
    xp, shape = m.xp, scaled(m, shape)
    x = integers(m, 1 << 30, shape) if dtype == "int64" else normals(m, shape, dtype)
    job, t_out = job_for_several(m, x.nbytes, tenon.sort, x)
    job.compared = 1  # A peer may be unstable, if that is quicker.
    for stable in (True, False):
        job.add("PyTorch", partial(torch.sort, m.tensor(x), stable=stable, out=t_out))

    def by_index() -> Any:
        index = xp.argsort(x)
        return xp.take_along_axis(x, index, -1), index

    job.add(m.xp_name, by_index)
    if not isinstance(m, Cpu) and x.ndim == 1 and dtype == "float32":
        arrays = [x, xp.arange(x.size), xp.zeros_like(x), xp.zeros(x.size, np.int64)]
        job.add("CUB", cub(m, "sort", arrays, [x.size], arrays[2], 13 * x.size))
    return job


def unique(m: Machine, dtype: str) -> Job:
    shape = (16 * MI * m.scale,)
    x = integers(m, 50257, shape) if dtype == "int64" else normals(m, shape, dtype)
    x = x + x.dtype.type(0)  # No -0.0, which peers treat as they like.
    count = len(tenon.unique(x, handle=m.handle).values)
    job, _ = job_for_several(m, x.nbytes, tenon.unique, x, capacity=count)
    both: Any = {"return_inverse": True, "return_counts": True}
    job.add("PyTorch", partial(torch.unique, m.tensor(x), **both))
    job.add(m.xp_name, partial(m.xp.unique, x, **both))
    return job


def cumsum(m: Machine, shape: Shape, axis: int, dtype: str) -> Job:
    x = integers(m, 3, scaled(m, shape)).astype(dtype) - 1  # Every order of summing is exact.
    job, out = job_for(m, x.nbytes, tenon.cumsum, x, axis=axis)
    t = m.tensor(x)
    job.add("PyTorch", partial(torch.cumsum, t, axis, out=m.tensor(out)))
    job.add(m.xp_name, lambda: m.xp.cumsum(x, axis, out=out))
    if isinstance(m, Cpu):
        job.add("ONNX Runtime", onnx_runtime(m.threads, "CumSum", [x, np.array(axis)], out))
        return job
    job.add("torch.compile", compiled(lambda v: v.cumsum(axis), t))
    if x.ndim == 1 and dtype == "float32":
        job.add("CUB", cub(m, "cumsum", [x, out], [x.size], out))
    return job


def extreme(m: Machine, name: str, shape: Shape, axis: int) -> Job:
    x = normals(m, scaled(m, shape))
    job, out = job_for(m, x.nbytes, getattr(tenon, name), x, axis=axis)
    t, peer = m.tensor(x), getattr(torch, name)
    job.add("PyTorch", lambda: peer(t, axis), lambda: getattr(t, name[3:])(axis).indices)
    job.add(m.xp_name, lambda: getattr(m.xp, name)(x, axis, out=out))
    if isinstance(m, Cpu):
        op = "ArgMax" if name == "argmax" else "ArgMin"
        job.add("ONNX Runtime", onnx_runtime(m.threads, op, [x], out, axis=axis, keepdims=0))
    else:
        job.add("torch.compile", compiled(lambda v: peer(v, axis), t))
    return job


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Selection")
    flat, square = (16 * MI,), (4096, 4096)
    shape: Shape
    for density in (0.01, 0.5):
        rows.add(f"CondTake, density {density}", cond_take, density)
    for shape, k, dtype in (
        ((512, 50257), 50, "float32"),
        ((MI // 4, 64), 8, "float32"),
        ((512, 50257), 1000, "float32"),
        (flat, 100, "float32"),
    ):
        rows.add(f"TopK {k} of {shape_text(shape)}", top_k, shape, k, dtype)
    for shape, dtype in ((flat, "float32"), (square, "float32"), ((167_773, 100), "float32")):
        rows.add(f"Sort {dtype} {shape_text(shape)}", sort, shape, dtype)
    rows.add(f"Sort int64 {shape_text(flat)}", sort, flat, "int64")
    rows.add("Unique float32", unique, "float32")
    rows.add("Unique int64, 50257 values", unique, "int64")
    for shape, axis in ((flat, 0), (square, 1), (square, 0), ((1_677_721, 10), 1)):
        rows.add(f"Cumsum {shape_text(shape)}, axis {axis}", cumsum, shape, axis, "float32")
        rows.add(f"Argmax {shape_text(shape)}, axis {axis}", extreme, "argmax", shape, axis)
    rows.add("Argmin [512, 50257], axis 1", extreme, "argmin", (512, 50257), 1)
    rows.sort(key=lambda row: row.name.startswith("Arg"))
    return rows
