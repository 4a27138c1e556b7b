"""Quantization of activations and weights, and fake quantization with its gradients."""

from functools import partial
from typing import Any

import torch

import tenon
from peers.data import Shape
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import onnx_runtime
from peers.tensors import aten, randn, tensor_job

ACTIVATIONS, WEIGHTS = (32, 64, 56, 56), (4096, 4096)


def _scales(x: Any, axis: int | None, block_size: int = 0) -> Any:
    """Powers of two, so that a peer who multiplies by the reciprocal gets the same levels."""
    shape = [] if axis is None else [x.shape[axis]]
    if block_size:
        shape = [n // block_size if i == axis else n for i, n in enumerate(x.shape)]
    return torch.randint(-6, -3, shape, device=x.device).float().exp2()


def convert(m: Machine, to_levels: bool, shape: Shape, axis: int | None, block_size: int) -> Job:
    x = randn(m, shape)
    scale = _scales(x, axis, block_size)
    zero = torch.zeros_like(scale, dtype=torch.int8)
    options = {"axis": axis or 0, "block_size": block_size}
    src = x if to_levels else tenon.quantize(x, scale, zero, **options, handle=m.handle)
    function = tenon.quantize if to_levels else tenon.dequantize
    job, (out,) = tensor_job(m, function, src, scale, zero, **options)

    view = [*shape[: axis or 0], -1, block_size or 1, *shape[(axis or 0) + 1 :]]
    if block_size:
        each = scale.unsqueeze((axis or 0) + 1)
    else:
        each = scale.view(-1, *[1] * (len(shape) - (axis or 0)))
    if to_levels:
        job.add("PyTorch", lambda: (src.view(view) / each).round_().clamp_(-128, 127).char())
    else:
        job.add("PyTorch", partial(torch.mul, src.view(view), each, out=out.view(view)))
    if isinstance(m, Cpu):
        node = "QuantizeLinear" if to_levels else "DequantizeLinear"
        arrays = [tensor.numpy() for tensor in (src, scale, zero)]
        run = onnx_runtime(m.threads, node, arrays, out.numpy(), opset=21, **options)
        job.add("ONNX Runtime", run)
    return job


def fake(m: Machine, shape: Shape, dtype: str, layout: str, axis: int | None) -> Job:
    x = randn(m, shape, dtype, layout)
    scale = _scales(x, axis)
    zero = torch.zeros_like(scale, dtype=torch.int32)
    job, _ = tensor_job(m, tenon.fake_quantize, x, scale, zero, axis=axis or 0)
    if axis is None:
        job.add(
            "PyTorch", partial(torch.fake_quantize_per_tensor_affine, x, scale, zero, -128, 127)
        )
    else:
        per_channel = torch.fake_quantize_per_channel_affine
        job.add("PyTorch", partial(per_channel, x, scale, zero, axis, -128, 127))
    return job


def fake_gradients(m: Machine, shape: Shape, axis: int | None) -> Job:
    grad, x = randn(m, shape), randn(m, shape)
    scale = _scales(x, axis).view(-1)
    inputs = grad, x, scale, torch.zeros_like(scale)
    options = {"axis": axis or 0, "return_grad_zero_point": True}
    job, _ = tensor_job(m, tenon.fake_quantize_backward, *inputs, **options)
    if axis is None:
        per_tensor = aten._fake_quantize_learnable_per_tensor_affine_backward
        job.add("PyTorch", partial(per_tensor, *inputs, -128, 127))
    else:
        per_channel = aten._fake_quantize_learnable_per_channel_affine_backward
        job.add("PyTorch", partial(per_channel, *inputs, axis, -128, 127))
    return job


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Quantization")
    for name, to_levels in (("Quantize", True), ("Dequantize", False)):
        rows.add(f"{name} activations, one scale", convert, to_levels, ACTIVATIONS, None, 0)
        rows.add(f"{name} weights by row", convert, to_levels, WEIGHTS, 0, 0)
        rows.add(f"{name} [8192, 768] by column", convert, to_levels, (8192, 768), 1, 0)
        rows.add(f"{name} weights in blocks of 32", convert, to_levels, WEIGHTS, 1, 32)
    rows.add("FakeQuantize activations, one scale", fake, ACTIVATIONS, "float32", "NCHW", None)
    name = "FakeQuantize bf16 channels-last, by channel"
    rows.add(name, fake, ACTIVATIONS, "bfloat16", "channels-last", 1)
    rows.add(
        "FakeQuantize [512, 512, 3, 3] by filter", fake, (512, 512, 3, 3), "float32", "NCHW", 0
    )
    rows.add("FakeQuantizeBackward activations, one scale", fake_gradients, ACTIVATIONS, None)
    rows.add("FakeQuantizeBackward [64, 512, 7, 7] by channel", fake_gradients, (64, 512, 7, 7), 1)
    return rows
