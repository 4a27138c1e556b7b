"""The elementary functions, the rarer activations, and the division and bits of integers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import tenon
from peers.data import Shape, scaled, shape_text
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import onnx_runtime
from peers.tensors import WIDE, add_pytorch, aten, randn, tensor_job, views, zeros_like

# What moves normal values, in place, to where a function is used.
Domain = Callable[[Any], Any]

# A feature map of a detector, a batch of spectrograms, and a batch of ids.
MAPS, SPECTRA, IDS = (16, 64, 80, 80), (32, 80, 400), (8192, 128)
ONNX_NODES = {
    "atanh": "Atanh",
    "elu": "Elu",
    "hardswish": "HardSwish",
    "mish": "Mish",
    "remainder": "Mod",
    "softplus": "Softplus",
}


def with_peers(m: Machine, mode: str, operands: list[Any]) -> Job:
    """For a mode that has the same name in ATen, and in NumPy if it is there at all."""
    job, (out,) = tensor_job(m, tenon.elemwise, *operands, mode=mode)
    takes_out = not mode.endswith("_backward")
    # Choosing among the overloads of an operator in `aten` can take longer than running it.
    peer = getattr(torch, mode, None) or getattr(aten, mode)
    add_pytorch(m, job, peer, *operands, **({"out": out} if takes_out else {}))
    if isinstance(m, Cpu) and out.dtype != torch.bfloat16:
        arrays, result = views(m, (operands, zeros_like(m, out)))
        if ufunc := getattr(np, mode, None):
            job.add("NumPy", lambda: ufunc(*arrays, out=result))
        if mode in ONNX_NODES:
            job.add("ONNX Runtime", onnx_runtime(m.threads, ONNX_NODES[mode], arrays, result))
    return job


def function(m: Machine, mode: str, shape: Shape, count: int, domain: Domain | None) -> Job:
    operands = [randn(m, scaled(m, shape)) for _ in range(count)]
    return with_peers(m, mode, [domain(x) if domain else x for x in operands])


def remainder(m: Machine, shape: Shape) -> Job:
    """Hashed ids, each into a table of its own size."""
    like = randn(m, scaled(m, shape)).long()
    a, b = zeros_like(m, like).random_(1 << 40), zeros_like(m, like).random_(1, 1 << 20)
    job = with_peers(m, "remainder", [a, b])
    job.tolerance = 0
    return job


def geglu(m: Machine, shape: Shape, dtype: str) -> Job:
    a, b = (randn(m, scaled(m, shape), dtype) for _ in range(2))
    job, (out,) = tensor_job(m, tenon.elemwise, a, b, mode="geglu")
    job.add("PyTorch", lambda: aten.gelu(a, out=out).mul_(b))
    return add_pytorch(m, job, lambda u, v: functional.gelu(u) * v, a, b)


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Functions")

    def add(mode: str, shape: Shape, count: int = 1, domain: Domain | None = None) -> None:
        rows.add(f"Elemwise {mode} {shape_text(shape)}", function, mode, shape, count, domain)

    add("log1p", SPECTRA, 1, torch.Tensor.square_)
    add("log10", SPECTRA, 1, torch.Tensor.square_)
    add("expm1", SPECTRA)
    add("atan2", SPECTRA, 2)
    add("logaddexp", SPECTRA, 2)
    add("atanh", (4096, 64), 1, torch.Tensor.tanh_)
    add("erfinv", (3072, 768), 1, lambda x: x.uniform_(-0.954, 0.954))
    add("softplus", (8, 512, 1536))
    add("elu", (20000, 64))
    add("hardswish", MAPS)
    add("mish", MAPS)
    add("mish_backward", MAPS, 2)
    rows.add(f"Elemwise geglu bfloat16 {shape_text(WIDE)}", geglu, WIDE, "bfloat16")
    rows.add(f"Elemwise remainder int64 {shape_text(IDS)}", remainder, IDS)
    return rows
