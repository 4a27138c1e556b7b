"""Reductions over axes and over windows, with PyTorch's ways to spell them."""

from functools import partial
from typing import Any

import torch

import tenon
from peers.data import Shape, scaled, shape_text
from peers.machine import Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import LAYOUTS, NARROW, add_pytorch, aten, randn, tensor_job

# For each kind of pooling, a layer of ResNet-18 and Tenon's parameters.
POOLINGS: dict[str, tuple[Shape, dict[str, Any]]] = {
    "max": ((16, 64, 112, 112), {"mode": "max", "window": 3, "stride": 2, "padding": 1}),
    "average": ((64, 64, 56, 56), {"mode": "average", "window": 2}),
    "global": ((512, 512, 7, 7), {"mode": "average"}),
}
# The same for ATen.
MAX_WINDOW = [3, 3], [2, 2], [1, 1], [1, 1], False
AVERAGE_WINDOW = [2, 2], [2, 2], [0, 0], False, True, None


def reduce(m: Machine, mode: str, shape: Shape, axis: int | None) -> Job:
    x = randn(m, scaled(m, shape))
    job, (out,) = tensor_job(m, tenon.reduce, x, mode=mode, axes=axis)
    return add_pytorch(m, job, torch.amax if mode == "max" else torch.sum, x, axis, out=out)


def pooling(m: Machine, kind: str, layout: str) -> Job:
    shape, options = POOLINGS[kind]
    x = randn(m, scaled(m, shape), layout=layout)
    job, out = tensor_job(m, tenon.pooling, x, **options, return_index=kind == "max")
    if kind == "max":
        peer = aten.max_pool2d_with_indices
        return add_pytorch(m, job, peer, x, *MAX_WINDOW, out=out[0], indices=out[1])
    if kind == "average":
        return add_pytorch(m, job, aten.avg_pool2d, x, *AVERAGE_WINDOW, out=out[0])
    job.add("PyTorch", partial(aten.avg_pool2d, x, shape[2:], out=out[0]))
    return add_pytorch(m, job, torch.mean, x, (2, 3), True, out=out[0])


def pooling_backward(m: Machine, kind: str, layout: str) -> Job:
    shape, options = POOLINGS[kind]
    x = randn(m, scaled(m, shape), layout=layout)
    if kind == "max":
        y, index = aten.max_pool2d_with_indices(x, *MAX_WINDOW)
    else:
        y, index = tenon.pooling(x, **options, handle=m.handle), None
    grad = randn(m, y.shape, layout=layout)
    backward = partial(tenon.pooling_backward, shape=x.shape, **options)
    job, (out,) = tensor_job(m, backward, grad, index, first_like=x)
    if kind == "max":
        peer = aten.max_pool2d_with_indices_backward
        return add_pytorch(m, job, peer, grad, x, *MAX_WINDOW, index, grad_input=out)
    if kind == "average":
        peer = aten.avg_pool2d_backward
        return add_pytorch(m, job, peer, grad, x, *AVERAGE_WINDOW, grad_input=out)
    pixels = shape[2] * shape[3]
    job.add("PyTorch", lambda: out.copy_(grad / pixels))
    return add_pytorch(m, job, lambda v: torch.empty_like(x).copy_(v / pixels), grad)


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Reductions")
    for mode, shape, axis in (
        ("sum", NARROW, 1),
        ("sum", NARROW, 0),
        ("sum", NARROW, None),
        ("max", (4099, 3071), 1),
        ("sum", (1_677_721, 10), 1),
        ("sum", (1_677_721, 10), 0),
    ):
        axes = "all axes" if axis is None else f"axis {axis}"
        rows.add(f"Reduce {mode} {shape_text(shape)}, {axes}", reduce, mode, shape, axis)

    rows.group = "Pooling"
    for kind, (image, _) in POOLINGS.items():
        for name, prepare in (("Pooling", pooling), ("PoolingBackward", pooling_backward)):
            for layout in LAYOUTS:
                rows.add(f"{name} {kind} {shape_text(image)} {layout}", prepare, kind, layout)
    return rows
