"""Specs of softmax, cross-entropy and the norms."""

import math
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.sweep.case import Case, Peer, aten, spec
from peers.sweep.draw import Draw

EPS, ALL_GRADIENTS = 1e-5, [True] * 3


def _statistic(x: Any, like: Any) -> Any:
    """Tenon keeps the statistics of 16-bit data in f32."""
    return x.to(torch.promote_types(like.dtype, torch.float32))


@spec("Softmax", "SoftmaxBackward", weight=2)
def softmax(d: Draw) -> Case:
    (x, axis), log = d.with_axis(), d.chance(0.3)
    forward = torch.log_softmax if log else torch.softmax
    options = {"axis": axis, "log": log}
    if not d.is_backward:
        return Case(tenon.softmax, [x], options, lambda v: forward(v, axis))
    backward = aten._log_softmax_backward_data if log else aten._softmax_backward_data
    inputs = [d.like(x), d.like(x).copy_(forward(x, axis))]
    return Case(tenon.softmax_backward, inputs, options, lambda g, y: backward(g, y, axis, y.dtype))


@spec("CrossEntropy", "CrossEntropyBackward")
def cross_entropy(d: Draw) -> Case:
    dtype, kind = d.float_dtype(), d.one_of("classes", "classes", "words", "pixels")
    if kind == "pixels":
        batch, _, *sides = d.image()
        classes = d.one_of(2, 5, 19, 21)
        batch = d.with_batch(classes, *sides)[0]
        logits = d.images(dtype, (batch, classes, *sides))
    else:
        choices = (2, 10, 47, 100, 1000) if kind == "classes" else (8192, 32000, 50257)
        logits = d.normal(d.with_batch(d.one_of(*choices)), dtype)
    labels = d.integers(logits.shape[1], (len(logits), *logits.shape[2:]))
    # A mean over many labels would make the gradient of f16 logits vanish.
    options: Any = {"label_smoothing": d.one_of(0, 0, 0.1)}
    options["reduction"] = "none" if dtype == torch.float16 else "mean"

    def loss(x: Any, y: Any) -> Any:
        return functional.cross_entropy(x, y, **options)

    if not d.is_backward:
        return Case(
            tenon.cross_entropy, [logits, labels], options | {"axis": 1}, loss, is_fused=True
        )

    def record(grad: Any, x: Any, y: Any) -> Any:
        leaf = x.detach().requires_grad_()
        return loss(leaf, y), leaf, grad.to(x.dtype)

    grad = _statistic(torch.ones_like(loss(logits, labels)), logits)
    backward = Peer("PyTorch", lambda *recorded: torch.autograd.grad(*recorded, True), record)
    return Case(
        tenon.cross_entropy_backward, [grad, logits, labels], options | {"axis": 1}, backward
    )


def _rows(d: Draw) -> list[Any]:
    """An activation, a weight and a bias for its last axis."""
    shape = d.with_batch(d.one_of(8, 12, 16, 24)) if d.chance(0.1) else d.tokens()
    x = d.normal(shape, d.float_dtype())
    return [x, d.normal(shape[-1:], x.dtype), d.normal(shape[-1:], x.dtype)]


@spec("LayerNorm", "LayerNormBackward", weight=2)
def layer_norm(d: Draw) -> Case:
    x, weight, bias = _rows(d)
    if d.is_backward:

        def backward(grad: Any, v: Any, mean: Any, rstd: Any, w: Any) -> Any:
            return aten.native_layer_norm_backward(
                grad, v, w.shape, mean, rstd, w, w, ALL_GRADIENTS
            )

        def in_its_dtypes(grad: Any, v: Any, mean: Any, rstd: Any, w: Any) -> Any:
            return grad, v, mean.to(w.dtype), rstd.to(w.dtype), w

        inputs = [d.like(x), x, *tenon.layer_norm(x)[1:], weight]
        return Case(tenon.layer_norm_backward, inputs, {}, Peer("PyTorch", backward, in_its_dtypes))

    def forward(v: Any, w: Any, b: Any, residual: Any) -> Any:
        return functional.layer_norm(v if residual is None else v + residual, w.shape, w, b)

    residual = d.like(x) if d.chance(0.25) else None
    inputs = [x, weight, bias, residual]
    return Case(tenon.layer_norm, inputs, {}, forward, is_fused=residual is not None)


@spec("RmsNorm", "RmsNormBackward")
def rms_norm(d: Draw) -> Case:
    x, weight, _ = _rows(d)
    if not d.is_backward:
        return Case(
            tenon.rms_norm,
            [x, weight],
            {},
            lambda v, w: functional.rms_norm(v, w.shape, w, EPS),
            is_fused=True,
        )

    def backward(grad: Any, v: Any, rstd: Any, w: Any) -> Any:
        normalized, weighted = v * rstd, (grad * w).to(rstd.dtype)
        slope = (weighted * normalized).mean(-1, keepdim=True)
        grad_src = weighted.addcmul_(normalized, -slope).mul_(rstd)
        return grad_src.to(v.dtype), (grad * normalized).flatten(0, -2).sum(0)

    inputs = [d.like(x), x, tenon.rms_norm(x).rstd, weight]
    options = {"return_grad_bias": False}
    return Case(tenon.rms_norm_backward, inputs, options, backward, is_fused=True)


def _channels(d: Draw) -> list[Any]:
    """An activation with 0, 1 or 2 spatial axes, a weight and a bias for its channels."""
    dtype, rank = d.float_dtype(), d.one_of(2, 3, 4, 4, 4, 4)
    if rank == 4:
        x = d.images(dtype)
    else:
        sides = (d.one_of(8, 20, 50, 100, 500),) * (rank - 2)
        batch, *others = d.with_batch(d.one_of(32, 64, 128, 256), *sides)
        x = d.normal((max(batch, 2), *others), dtype)
    return [x, *(_statistic(d.normal(x.shape[1:2]), x) for _ in range(2))]


@spec("BatchNorm", "BatchNormBackward", weight=2)
def batch_norm(d: Draw) -> Case:
    x, weight, bias = _channels(d)
    if d.is_backward:

        def backward(grad: Any, v: Any, mean: Any, rstd: Any, w: Any) -> Any:
            arguments = grad, v, w, None, None, mean, rstd, True, EPS, ALL_GRADIENTS
            return aten.native_batch_norm_backward(*arguments)

        inputs = [d.like(x), x, *tenon.batch_norm(x)[1:3], weight]
        return Case(tenon.batch_norm_backward, inputs, {}, backward)

    training, relu = d.chance(0.6), d.chance(0.3)

    def with_tenon(v: Any, w: Any, b: Any, mean: Any, var: Any, **options: Any) -> Any:
        return tenon.batch_norm(v, w, b, running_mean=mean, running_var=var, **options)

    def forward(v: Any, w: Any, b: Any, mean: Any, var: Any) -> Any:
        y = functional.batch_norm(v, mean, var, w, b, training)
        return y.relu_() if relu else y

    inputs = [x, weight, bias, torch.zeros_like(bias), torch.ones_like(bias)]
    return Case(with_tenon, inputs, {"training": training, "relu": relu}, forward, is_fused=relu)


@spec("GroupNorm", "GroupNormBackward")
def group_norm(d: Draw) -> Case:
    x, weight, bias = _channels(d)
    batch, channels, *sides = x.shape
    groups = math.gcd(channels, d.one_of(1, 8, 32, 32, channels) if sides else 8)
    if not d.is_backward:
        inputs = [x, weight, bias]
        return Case(
            tenon.group_norm,
            inputs,
            {"groups": groups},
            lambda v, w, b: functional.group_norm(v, groups, w, b),
        )

    def backward(grad: Any, v: Any, mean: Any, rstd: Any, w: Any) -> Any:
        sizes = batch, channels, math.prod(sides), groups
        return aten.native_group_norm_backward(grad, v, mean, rstd, w, *sizes, ALL_GRADIENTS)

    inputs = [d.like(x), x, *tenon.group_norm(x, groups=groups)[1:], weight]
    return Case(tenon.group_norm_backward, inputs, {"groups": groups}, backward)
