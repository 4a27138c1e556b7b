"""Arithmetic, activations, random numbers and copies, with PyTorch's ways to spell them."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.data import Shape, scaled, shape_text
from peers.machine import Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import NARROW, WIDE, add_pytorch, aten, randn, tensor_job


def add(m: Machine, shape: Shape, is_bias: bool) -> Job:
    a = randn(m, scaled(m, shape))
    b = randn(m, shape[-1:] if is_bias else a.shape)
    job, (out,) = tensor_job(m, tenon.elemwise, a, b, mode="add")
    return add_pytorch(m, job, torch.add, a, b, out=out)


def relu(m: Machine, shape: Shape) -> Job:
    x = randn(m, scaled(m, shape))
    job, (out,) = tensor_job(m, tenon.elemwise, x, mode="relu")
    return add_pytorch(m, job, torch.clamp_min, x, 0, out=out)


def swiglu(m: Machine, shape: Shape) -> Job:
    a, b = (randn(m, scaled(m, shape)) for _ in range(2))
    job, (out,) = tensor_job(m, tenon.elemwise, a, b, mode="swiglu")
    job.add("PyTorch", lambda: aten.silu(a, out=out).mul_(b))
    return add_pytorch(m, job, lambda u, v: functional.silu(u) * v, a, b)


def gelu(m: Machine, mode: str, shape: Shape, dtype: str) -> Job:
    is_backward = mode.endswith("backward")
    operands = [randn(m, scaled(m, shape), dtype) for _ in range(1 + is_backward)]
    job, (out,) = tensor_job(m, tenon.elemwise, *operands, mode=mode)
    peer, out_name = (aten.gelu_backward, "grad_input") if is_backward else (aten.gelu, "out")
    peer = partial(peer, approximate="tanh" if "tanh" in mode else "none")
    return add_pytorch(m, job, peer, *operands, **{out_name: out})


def dropout(m: Machine, shape: Shape) -> Job:
    x = randn(m, scaled(m, shape))
    job, _ = tensor_job(m, tenon.dropout, x, probability=0.1, seed=1)
    job.compared = 0
    return add_pytorch(m, job, functional.dropout, x, 0.1)


def random(m: Machine, distribution: str, shape: Shape) -> Job:
    shape, like = scaled(m, shape), randn(m, (1,))
    options: Any = {"shape": shape, "seed": 1, "distribution": distribution, "like": like}
    job, (out,) = tensor_job(m, tenon.random, **options)
    job.compared = 0
    peer = torch.rand if distribution == "uniform" else torch.randn
    return add_pytorch(m, job, partial(peer, shape, device=out.device), out=out)


def fill(m: Machine, shape: Shape) -> Job:
    job, (out,) = tensor_job(m, tenon.fill, scaled(m, shape), 1.5, like=randn(m, (1,)))
    return add_pytorch(m, job, partial(torch.full, out.shape, 1.5, device=out.device), out=out)


def relayout(m: Machine, shape: Shape, order: Shape, source: str, target: str) -> Job:
    x = randn(m, scaled(m, shape), source).permute(order)
    job, (out,) = tensor_job(m, tenon.relayout, x, dtype=target, row_major=True)
    job.tolerance = 0
    job.add("PyTorch", lambda: out.copy_(x))
    dense = {"memory_format": torch.contiguous_format, "copy": True}
    return add_pytorch(m, job, lambda v: v.to(out.dtype, **dense), x)


def concat(m: Machine, count: int, shape: Shape, axis: int) -> Job:
    parts = [randn(m, scaled(m, shape)) for _ in range(count)]
    job, (out,) = tensor_job(m, tenon.concat, parts, axis=axis)
    return add_pytorch(m, job, torch.cat, parts, axis, out=out)


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Elementwise")
    narrow, wide, f32, bf16 = shape_text(NARROW), shape_text(WIDE), "float32", "bfloat16"
    rows.add(f"Elemwise add {narrow}", add, NARROW, False)
    rows.add(f"Elemwise add of a bias {narrow}", add, NARROW, True)
    rows.add("Elemwise relu [4099, 3071]", relu, (4099, 3071))
    rows.add(f"Elemwise swiglu {wide}", swiglu, WIDE)
    for form, shape in (("gelu", NARROW), ("gelu_tanh", WIDE)):
        for mode in (form, f"{form}_backward"):
            rows.add(f"Elemwise {mode} {shape_text(shape)}", gelu, mode, shape, f32)
    rows.add(f"Elemwise gelu_tanh bfloat16 {wide}", gelu, "gelu_tanh", WIDE, bf16)
    rows.add(f"Dropout {narrow}", dropout, NARROW)
    for distribution in ("uniform", "normal"):
        rows.add(f"Random {distribution} {narrow}", random, distribution, NARROW)

    rows.group = "Copies"
    for shape in ((4096, 4096), (3001, 4099)):
        rows.add(f"Relayout transpose {shape_text(shape)}", relayout, shape, (1, 0), f32, f32)
    image = (64, 64, 56, 56)
    name = f"Relayout {shape_text(image)} to channels-last"
    rows.add(name, relayout, image, (0, 2, 3, 1), f32, f32)
    for source, target in ((f32, bf16), (bf16, f32)):
        rows.add(f"Relayout {source} to {target} {wide}", relayout, WIDE, (0, 1), source, target)
    rows.add("Concat 3 of [8192, 768], axis 1", concat, 3, (8192, 768), 1)
    rows.add("Fill [8192, 3072]", fill, (8192, 3072))
    return rows
