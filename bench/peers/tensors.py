"""Jobs on PyTorch tensors, which have the bfloat16 and the layouts that training needs."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from peers.data import Shape
from peers.machine import Cpu, Machine
from peers.measure import Job
from peers.runtimes import compiled

aten = torch.ops.aten

# Activations of GPT-2 124M, by width.
NARROW, WIDE = (16384, 768), (4096, 3072)
LAYOUTS = ("NCHW", "channels-last")


def _memory(m: Machine, elements: int, dtype: Any) -> Any:
    """From the allocator that the other families use, which asks for huge pages."""
    return m.tensor(m.xp.zeros(elements * dtype.itemsize, np.uint8)).view(dtype)


def zeros_like(m: Machine, tensor: Any) -> Any:
    return _memory(m, tensor.numel(), tensor.dtype).as_strided(tensor.shape, tensor.stride())


def randn(m: Machine, shape: Shape, dtype: str = "float32", layout: str = "NCHW") -> Any:
    flat = _memory(m, math.prod(shape), getattr(torch, dtype)).normal_()
    if layout == "NCHW":
        return flat.view(shape)
    return flat.view(shape[0], *shape[2:], shape[1]).movedim(-1, 1)


def _tensors_in(nested: Any) -> Iterator[Any]:
    if isinstance(nested, torch.Tensor):
        yield nested
    elif isinstance(nested, tuple | list):
        for item in nested:
            yield from _tensors_in(item)


def bytes_in(*nested: Any) -> int:
    return sum(tensor.nbytes for tensor in _tensors_in(nested))


def views(m: Machine, nested: Any) -> Any:
    """The same memory for Tenon, on the CPU as NumPy arrays, which cost a call the least."""
    if isinstance(nested, tuple | list):
        return type(nested)(views(m, item) for item in nested)
    return nested.numpy() if isinstance(m, Cpu) and isinstance(nested, torch.Tensor) else nested


def tensor_job(
    m: Machine, function: Any, *inputs: Any, first_like: Any = None, **options: Any
) -> tuple[Job, list[Any]]:
    """A job whose floor reads all inputs and writes all results, and a second set of those for the
    peers to write. The first has the layout of `first_like`, if that is given."""
    result = function(*inputs, **options, handle=m.handle)
    results = list(result) if isinstance(result, tuple) else [torch.as_tensor(result)]
    results[0] = results[0] if first_like is None else first_like
    out = tuple(None if x is None else zeros_like(m, x) for x in results)
    floor_bytes = bytes_in(inputs, out)
    has_bfloat16 = any(x.dtype == torch.bfloat16 for x in _tensors_in((inputs, out)))
    if not has_bfloat16:
        inputs, out = views(m, (inputs, out))
    call = partial(function, *inputs, **options, handle=m.handle)
    job = Job(floor_bytes, partial(call, out=out), call, tolerance=3e-2 if has_bfloat16 else 1e-3)
    return job, [zeros_like(m, x) for x in _tensors_in(results)]


def add_pytorch(m: Machine, job: Job, function: Any, *tensors: Any, **out: Any) -> Job:
    """Adds `function(*tensors)`: eager, also with its `out` arguments, and compiled."""
    job.add("PyTorch", partial(function, *tensors))
    if out:
        job.add("PyTorch", partial(function, *tensors, **out))
    if m.compiles:
        job.add("torch.compile", compiled(lambda *given: function(*given), *tensors))
    return job
