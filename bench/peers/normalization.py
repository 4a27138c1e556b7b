"""Softmax, cross-entropy and the norms, with PyTorch's ways to spell them."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.data import Shape, integers, scaled, shape_text
from peers.machine import Call, Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import compiled
from peers.tensors import LAYOUTS, NARROW, WIDE, add_pytorch, aten, randn, tensor_job

EPS, GROUPS, ALL_GRADIENTS = 1e-5, 32, [True] * 3


def cross_entropy(m: Machine, shape: Shape, dtype: str) -> Job:
    logits, labels = randn(m, shape, dtype), m.tensor(integers(m, shape[1], shape[:1]))
    job, _ = tensor_job(m, tenon.cross_entropy, logits, labels, return_grad=True)
    leaf = logits.detach().requires_grad_()

    def with_gradient(forward: Call) -> Any:
        loss = forward()
        return loss.detach(), *torch.autograd.grad(loss, leaf)

    job.add("PyTorch", partial(with_gradient, lambda: functional.cross_entropy(leaf, labels)))
    if m.compiles:
        forward = compiled(functional.cross_entropy, leaf, labels)
        job.add("torch.compile", partial(with_gradient, forward))
    return job


def softmax(m: Machine, shape: Shape) -> Job:
    x = randn(m, scaled(m, shape))
    job, (out,) = tensor_job(m, tenon.softmax, x)
    return add_pytorch(m, job, aten._softmax, x, -1, False, out=out)


def softmax_backward(m: Machine, shape: Shape) -> Job:
    grad, y = (randn(m, scaled(m, shape)) for _ in range(2))
    y.copy_(y.softmax(-1))
    job, (out,) = tensor_job(m, tenon.softmax_backward, grad, y)
    return add_pytorch(m, job, aten._softmax_backward_data, grad, y, -1, y.dtype, grad_input=out)


def _operands(m: Machine, shape: Shape, dtype: str = "float32", layout: str = "NCHW") -> list[Any]:
    """Two activations, a weight and a bias."""
    activations = [randn(m, scaled(m, shape), dtype, layout) for _ in range(2)]
    return activations + [randn(m, shape[1:2], dtype) for _ in range(2)]


def layer_norm(m: Machine, shape: Shape, dtype: str = "float32") -> Job:
    x, _, w, b = _operands(m, shape, dtype)
    job, _ = tensor_job(m, tenon.layer_norm, x, w, b)
    return add_pytorch(m, job, aten.native_layer_norm, x, shape[1:], w, b, EPS)


def layer_norm_with_residual(m: Machine, shape: Shape) -> Job:
    x, residual, w, b = _operands(m, shape)
    job, out = tensor_job(m, tenon.layer_norm, x, w, b, residual, return_sum=True)

    def peer(x: Any, residual: Any, out: Any = None) -> Any:
        total = torch.add(x, residual, out=out)
        return *aten.native_layer_norm(total, shape[1:], w, b, EPS), total

    return add_pytorch(m, job, peer, x, residual, out=out[3])


def layer_norm_backward(m: Machine, shape: Shape) -> Job:
    x, grad, w, b = _operands(m, shape)
    _, mean, rstd = aten.native_layer_norm(x, shape[1:], w, b, EPS)
    job, _ = tensor_job(m, tenon.layer_norm_backward, grad, x, mean, rstd, w)
    arguments = grad, x, shape[1:], mean, rstd, w, b, ALL_GRADIENTS
    return add_pytorch(m, job, aten.native_layer_norm_backward, *arguments)


def rms_norm(m: Machine, shape: Shape) -> Job:
    x, _, w, _ = _operands(m, shape)
    job, (out, _) = tensor_job(m, tenon.rms_norm, x, w)
    job.compared = 1

    def by_parts() -> Any:
        squares = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_()
        return torch.mul(x, (squares / shape[1] + EPS).rsqrt_(), out=out).mul_(w)

    job.add("PyTorch", by_parts)
    return add_pytorch(m, job, functional.rms_norm, x, shape[1:], w, EPS)


def rms_norm_backward(m: Machine, shape: Shape) -> Job:
    x, grad, w, _ = _operands(m, shape)
    rstd = tenon.rms_norm(x, w, handle=m.handle).rstd
    job, _ = tensor_job(m, tenon.rms_norm_backward, grad, x, rstd, w, return_grad_bias=False)
    job.compared = 2

    def by_parts(grad: Any, x: Any) -> Any:
        normalized, weighted = x * rstd, grad * w
        slope = (weighted * normalized).mean(-1, keepdim=True)
        return weighted.addcmul_(normalized, -slope).mul_(rstd), (grad * normalized).sum(0)

    if not isinstance(m, Cpu):  # The CPU has no such kernel.
        fused = aten._fused_rms_norm_backward
        job.add("PyTorch", partial(fused, grad, x, shape[1:], rstd, w, [True, True]))
    return add_pytorch(m, job, by_parts, grad, x)


def batch_norm(m: Machine, shape: Shape, layout: str) -> Job:
    x, residual, w, b = _operands(m, shape, layout=layout)
    running = {"running_mean": torch.zeros_like(w), "running_var": torch.ones_like(w)}
    job, out = tensor_job(m, tenon.batch_norm, x, w, b, residual, **running, relu=True)
    job.compared = 1

    def into_out() -> Any:
        arguments = x, w, b, *running.values(), True, 0.1, EPS
        return torch.native_batch_norm(*arguments, out=tuple(out[:3]))[0].add_(residual).relu_()

    def peer(x: Any, residual: Any) -> Any:
        return functional.batch_norm(x, *running.values(), w, b, True).add_(residual).relu_()

    job.add("PyTorch", into_out)
    return add_pytorch(m, job, peer, x, residual)


def batch_norm_backward(m: Machine, shape: Shape, layout: str) -> Job:
    x, grad, w, b = _operands(m, shape, layout=layout)
    y, mean, rstd = tenon.batch_norm(x, w, b, relu=True, handle=m.handle)
    options = {"relu": True, "return_grad_residual": True}
    job, out = tensor_job(m, tenon.batch_norm_backward, grad, x, mean, rstd, w, y, **options)

    def peer(grad: Any, x: Any, y: Any, **out: Any) -> Any:
        masked = aten.threshold_backward(grad, y, 0, **out)
        arguments = masked, x, w, None, None, mean, rstd, True, EPS, ALL_GRADIENTS
        return *aten.native_batch_norm_backward(*arguments), masked

    def by_cudnn(reserve: Any) -> Any:
        masked = aten.threshold_backward(grad, y, 0, grad_input=out[3])
        arguments = x, masked, w, None, None, mean, rstd, EPS, reserve
        return *aten.cudnn_batch_norm_backward(*arguments), masked

    if not isinstance(m, Cpu):
        reserve = aten.cudnn_batch_norm(x, w, b, None, None, True, 0.1, EPS)[3]
        job.add("PyTorch", partial(by_cudnn, reserve))
    return add_pytorch(m, job, peer, grad, x, y, grad_input=out[3])


def group_norm(m: Machine, shape: Shape, layout: str) -> Job:
    x, _, w, b = _operands(m, shape, layout=layout)
    job, _ = tensor_job(m, tenon.group_norm, x, w, b, groups=GROUPS)
    job.compared = 1
    return add_pytorch(m, job, functional.group_norm, x, GROUPS, w, b)


def group_norm_backward(m: Machine, shape: Shape, layout: str) -> Job:
    x, grad, w, b = _operands(m, shape, layout=layout)
    _, mean, rstd = tenon.group_norm(x, w, b, groups=GROUPS, handle=m.handle)
    job, _ = tensor_job(m, tenon.group_norm_backward, grad, x, mean, rstd, w, groups=GROUPS)
    sizes = len(x), shape[1], shape[2] * shape[3], GROUPS

    def peer(grad: Any, x: Any) -> Any:
        if x.is_cuda:  # As its autograd does: that kernel knows only NCHW.
            grad, x = grad.contiguous(), x.contiguous()
        return aten.native_group_norm_backward(grad, x, mean, rstd, w, *sizes, ALL_GRADIENTS)

    return add_pytorch(m, job, peer, grad, x)


def workloads(device: str) -> list[Workload]:
    rows = Workloads("Softmax and loss")
    shape: Shape
    shape, dtype = ((512, 50257), "float32") if device == "cpu" else ((16384, 50304), "bfloat16")
    rows.add(f"CrossEntropy with gradient {dtype} {shape_text(shape)}", cross_entropy, shape, dtype)
    for shape in (NARROW, WIDE):
        rows.add(f"Softmax {shape_text(shape)}", softmax, shape)
        rows.add(f"SoftmaxBackward {shape_text(shape)}", softmax_backward, shape)

    rows.group = "Norms"
    for name, prepare in (
        ("LayerNorm", layer_norm),
        ("LayerNormBackward", layer_norm_backward),
        ("RmsNorm", rms_norm),
        ("RmsNormBackward", rms_norm_backward),
    ):
        for shape in (NARROW, WIDE):
            rows.add(f"{name} {shape_text(shape)}", prepare, shape)
    rows.add(f"LayerNorm with residual {shape_text(NARROW)}", layer_norm_with_residual, NARROW)
    rows.add(f"LayerNorm bfloat16 {shape_text(NARROW)}", layer_norm, NARROW, "bfloat16")
    shape = (32, 64, 56, 56)
    for name, prepare_in in (
        ("BatchNorm + add + ReLU", batch_norm),
        ("BatchNormBackward + add + ReLU", batch_norm_backward),
        ("GroupNorm", group_norm),
        ("GroupNormBackward", group_norm_backward),
    ):
        for layout in LAYOUTS:
            rows.add(f"{name} {shape_text(shape)} {layout}", prepare_in, shape, layout)
    rows.add("BatchNorm + add + ReLU [256, 512, 7, 7] NCHW", batch_norm, (256, 512, 7, 7), "NCHW")
    return rows
