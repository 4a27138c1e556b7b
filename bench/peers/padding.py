"""Padding, and images as matrices of their windows."""

from functools import partial
from typing import Any

import numpy as np
from torch.nn import functional

import tenon
from peers.data import Shape, scaled, shape_text
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import onnx_runtime
from peers.tensors import add_pytorch, aten, randn, tensor_job

ATEN_NAMES = {"reflect": "reflection", "replicate": "replication"}
ONNX_MODES: dict[str, Any] = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}


def _options(mode: str, shape: Shape, amount: int) -> dict[str, Any]:
    amounts = [amount] * (len(shape) - 2)
    return {"before": amounts, "after": amounts, "mode": mode}


def pad(m: Machine, mode: str, shape: Shape, amount: int, layout: str, dtype: str) -> Job:
    x = randn(m, scaled(m, shape), dtype, layout)
    axes = x.dim() - 2
    amounts = [amount] * 2 * axes
    job, (out,) = tensor_job(m, tenon.pad, x, **_options(mode, shape, amount))
    if mode in ATEN_NAMES:
        peer = getattr(aten, f"{ATEN_NAMES[mode]}_pad{axes}d")
        job.add("PyTorch", partial(peer, x, amounts, out=out))
    if isinstance(m, Cpu) and mode in ONNX_MODES and (layout, dtype) == ("NCHW", "float32"):
        inputs = [x.numpy(), np.array([0, 0, *amounts[:axes]] * 2)]
        run = onnx_runtime(m.threads, "Pad", inputs, out.numpy(), mode=ONNX_MODES[mode])
        job.add("ONNX Runtime", run)
    return add_pytorch(m, job, lambda v: functional.pad(v, amounts, mode), x)


def pad_backward(m: Machine, mode: str, shape: Shape, amount: int, layout: str, dtype: str) -> Job:
    x = randn(m, scaled(m, shape), dtype, layout)
    axes = x.dim() - 2
    amounts = [amount] * 2 * axes
    grad = randn(m, functional.pad(x, amounts).shape, dtype, layout)
    job, (out,) = tensor_job(m, tenon.pad_backward, grad, **_options(mode, shape, amount))
    peer = getattr(aten, f"{ATEN_NAMES[mode]}_pad{axes}d_backward")
    # torch.compile expects the wrong strides of this operator in channels-last, and raises.
    job.add(
        "PyTorch", partial(peer, grad, x, amounts), partial(peer, grad, x, amounts, grad_input=out)
    )
    return job


def rearrange(m: Machine, name: str, shape: Shape, window: int, stride: int, padding: int) -> Job:
    x = randn(m, scaled(m, shape))
    options = {"window": window, "stride": stride, "padding": padding}
    geometry = [[n, n] for n in (window, 1, padding, stride)]
    if name == "Unfold":
        job, (out,) = tensor_job(m, tenon.unfold, x, **options)
        return add_pytorch(m, job, aten.im2col, x, *geometry, out=out)
    columns = randn(m, aten.im2col(x, *geometry).shape)
    job, (out,) = tensor_job(m, tenon.fold, columns, output_size=shape[2:], **options)
    return add_pytorch(m, job, aten.col2im, columns, shape[2:], *geometry, out=out)


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Padding")
    for name, prepare, mode, shape, amount, layout, dtype in (
        ("Pad", pad, "constant", (32, 96, 56, 56), 1, "NCHW", "float32"),
        ("Pad", pad, "constant", (32, 480, 14, 14), 2, "channels-last", "bfloat16"),
        ("Pad", pad, "reflect", (4, 256, 64, 64), 1, "NCHW", "float32"),
        ("Pad", pad, "reflect", (8, 3, 512, 512), 3, "channels-last", "float32"),
        ("Pad", pad, "replicate", (2, 64, 16, 32, 32), 1, "NCHW", "float32"),
        ("Pad", pad, "circular", (8, 64, 64, 128), 2, "NCHW", "float32"),
        ("PadBackward", pad_backward, "reflect", (4, 256, 64, 64), 1, "NCHW", "float32"),
        ("PadBackward", pad_backward, "replicate", (8, 64, 64, 64), 2, "channels-last", "float32"),
    ):
        title = f"{name} {mode} {shape_text(shape)} by {amount}, {layout} {dtype}"
        rows.add(title, prepare, mode, shape, amount, layout, dtype)

    rows.group = "Unfolding"
    for image, window, stride, padding in (
        ((8, 64, 56, 56), 3, 1, 1),
        ((16, 192, 28, 28), 3, 2, 1),
        ((32, 3, 224, 224), 16, 16, 0),
    ):
        for name in ("Unfold", "Fold"):
            title = f"{name} {shape_text(image)}, window {window}, stride {stride}"
            rows.add(title, rearrange, name, image, window, stride, padding)
    return rows
