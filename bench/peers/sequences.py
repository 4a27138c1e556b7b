"""The loss of speech models, variances and running products, with PyTorch's ways to spell them."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.data import Shape, scaled, shape_text
from peers.machine import Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import NARROW, add_pytorch, aten, randn, tensor_job


def ctc_loss(m: Machine, shape: Shape, longest: int, with_gradient: bool) -> Job:
    """The lengths of a batch vary by a quarter. The gradient is PyTorch's, through the softmax."""
    time, batch, classes = shape
    (batch,) = scaled(m, (batch,))
    x = randn(m, (time, batch, classes))
    x.copy_(x.log_softmax(2))
    targets = torch.randint(1, classes, (batch, longest), device=x.device)
    frames, labels = ([n - i * n // (4 * batch) for i in range(batch)] for n in (time, longest))
    lengths = [torch.tensor(each, device=x.device) for each in (frames, labels)]
    ones = x.new_ones(batch)

    def both(v: Any) -> Any:
        loss, log_alpha = aten._ctc_loss(v, targets, frames, labels)
        return loss, aten._ctc_loss_backward(ones, v, targets, frames, labels, loss, log_alpha, 0)

    options = {"reduction": "none", "through_softmax": True, "return_grad": with_gradient}
    job, _ = tensor_job(m, tenon.ctc_loss, x, targets, *lengths, **options)
    job.tolerance = 1e-2  # PyTorch's gradient in f32 has no more digits.
    alone = partial(functional.ctc_loss, x, targets, frames, labels, reduction="none")
    job.add("PyTorch", partial(both, x) if with_gradient else alone)
    return job


def variance(m: Machine, shape: Shape, axes: Shape, dtype: str, layout: str) -> Job:
    x = randn(m, scaled(m, shape), dtype, layout)
    job, _ = tensor_job(m, tenon.variance, x, axes=axes)

    def in_two_passes(v: Any) -> Any:
        mean = v.mean(axes, keepdim=True)
        squares = (v - mean).square_().mean(axes)
        return squares / (1 - mean.numel() / v.numel()), mean

    job.add("PyTorch", partial(in_two_passes, x))
    return add_pytorch(m, job, lambda v: torch.var_mean(v, axes), x)


def variance_backward(m: Machine, shape: Shape, axis: int) -> Job:
    x = randn(m, scaled(m, shape))
    grad = randn(m, x.sum(axis, keepdim=True).shape)
    job, _ = tensor_job(m, tenon.variance_backward, grad, x, axes=axis, keepdims=True)
    scale = 2 / (x.shape[axis] - 1)
    return add_pytorch(m, job, lambda g, v: (v - v.mean(axis, True)).mul_(g * scale), grad, x)


def cumprod(m: Machine, shape: Shape, axis: int, is_backward: bool) -> Job:
    """The factors are a little below 1, as the transmittances along a ray are."""
    x = randn(m, scaled(m, shape)).abs_().mul_(-1 / shape[axis]).exp_()
    if not is_backward:
        job, (out,) = tensor_job(m, tenon.cumprod, x, axis=axis)
        return add_pytorch(m, job, torch.cumprod, x, axis, out=out)
    grad = randn(m, x.shape)
    job, _ = tensor_job(m, tenon.cumprod_backward, grad, x, axis=axis)
    job.add("PyTorch", partial(aten.cumprod_backward, grad, x, axis, x.cumprod(axis)))
    return job


def workloads(_device: str) -> list[Workload]:
    shape: tuple[int, ...]
    rows = Workloads("CTC")
    for shape, longest, with_gradient in (
        ((500, 32, 32), 150, False),  # Speech, by characters.
        ((500, 32, 32), 150, True),
        ((250, 16, 5000), 40, True),  # Speech, by pieces of words.
        ((32, 256, 97), 12, True),  # Words in images.
    ):
        name = f"CtcLoss {shape_text(shape)}, {longest} labels"
        rows.add(name + ", with gradient" * with_gradient, ctc_loss, shape, longest, with_gradient)

    rows.group = "Variance"
    for shape, axes, dtype, layout in (
        (NARROW, (1,), "float32", "NCHW"),
        (NARROW, (0, 1), "bfloat16", "NCHW"),
        ((32, 64, 56, 56), (2, 3), "float32", "NCHW"),
        ((32, 64, 56, 56), (0, 2, 3), "float32", "channels-last"),
    ):
        name = f"Variance {shape_text(shape)} {dtype}, axes {list(axes)}"
        rows.add(name + f" {layout}" * (len(shape) == 4), variance, shape, axes, dtype, layout)
    for axis in (1, 0):
        name = f"VarianceBackward {shape_text(NARROW)}, axis {axis}"
        rows.add(name, variance_backward, NARROW, axis)

    rows.group = "Cumprod"
    for shape, axis in ((32768, 192), 1), ((16, 512, 768), 1):
        for name, is_backward in ("Cumprod", False), ("CumprodBackward", True):
            rows.add(f"{name} {shape_text(shape)}, axis {axis}", cumprod, shape, axis, is_backward)
    return rows
