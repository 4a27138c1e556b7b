"""Inputs and floors that the families of workloads share."""

from functools import partial
from typing import Any

import numpy as np

from peers.machine import Machine
from peers.measure import Job

Shape = tuple[int, ...]
MI = 1 << 20


def scaled(m: Machine, shape: Shape) -> Shape:
    return (shape[0] * m.scale, *shape[1:])


def floats(m: Machine, shape: Shape, dtype: str = "float32", density: float = 1) -> Any:
    values = m.xp.random.default_rng(1).random(shape, dtype=np.float32)
    return ((values < density) * (values + 1)).astype(dtype)


def normals(m: Machine, shape: Shape, dtype: str = "float32") -> Any:
    return m.xp.random.default_rng(2).standard_normal(shape, dtype=np.float32).astype(dtype)


def integers(m: Machine, limit: int, shape: Shape, dtype: str = "int64") -> Any:
    return m.xp.random.default_rng(limit).integers(0, limit, shape).astype(dtype)


def zipf(m: Machine, limit: int, shape: Shape) -> Any:
    """Ranks below `limit` by a power law of exponent 1.1, spread over that range."""
    share = m.xp.random.default_rng(3).random(shape) * (1 - (limit + 1) ** -0.1)
    return ((1 - share) ** -10).astype(np.int64) * 7919 % limit


def touched_bytes(m: Machine, table: Any, starts: Any, length: int) -> int:
    """The distinct lines of a table under slices that start at these elements."""
    touched = m.xp.zeros(table.nbytes // m.line_bytes + 2, bool)
    span = length * table.itemsize
    origin = m.tensor(table).data_ptr() % m.line_bytes
    for byte in {*range(0, span, m.line_bytes), span - 1}:
        touched[(origin + starts * table.itemsize + byte) // m.line_bytes] = True
    return int(touched.sum()) * m.line_bytes


def job_for(
    m: Machine, read_bytes: int, function: Any, *inputs: Any, **options: Any
) -> tuple[Job, Any]:
    """A job for a call with one output, and a second such output for the peers to write."""
    call = partial(function, *inputs, **{"handle": m.handle, **options})
    out = call().copy()
    return Job(read_bytes + out.nbytes, partial(call, out=out), call), m.xp.zeros_like(out)


def job_for_several(
    m: Machine, read_bytes: int, function: Any, *inputs: Any, **options: Any
) -> tuple[Job, Any]:
    """The same for several outputs, with the peers' as PyTorch tensors. A `capacity` applies to
    the preallocated call alone, whose count is not compared."""
    bounded = partial(function, *inputs, **options, handle=m.handle)
    results = -1 if options.pop("capacity", None) is not None else None
    out = tuple(array.copy() for array in bounded())
    job = Job(
        read_bytes + sum(array.nbytes for array in out),
        lambda: bounded(out=out)[:results],
        partial(function, *inputs, **options, handle=m.handle),
    )
    return job, tuple(m.tensor(m.xp.zeros_like(array)) for array in out[:results])


def shape_text(shape: Shape) -> str:
    extents = (
        f"2^{n.bit_length() - 1}" if n >= MI // 4 and n.bit_count() == 1 else str(n) for n in shape
    )
    return f"[{', '.join(extents)}]"
