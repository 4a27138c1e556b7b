"""Specs of the loss of speech models, of variances and of running products."""

from typing import Any

import torch

import tenon
from peers.sweep.case import Case, Peer, aten, spec
from peers.sweep.draw import Draw
from peers.sweep.reduction import axes_of


@spec("CtcLoss", "CtcLossBackward")
def ctc_loss(d: Draw) -> Case:
    size = d.at_most(4_000_000).size
    classes = d.one_of(*(n for n in (29, 32, 97, 500, 1024, 5000) if 32 * n <= size))
    time = min(d.one_of(26, 64, 200, 500, 1000), size // classes)
    batch, longest = min(size // (time * classes), 20_000 // time), time // d.one_of(3, 5, 8)
    dtype = torch.float64 if d.chance(0.1) else torch.float32  # PyTorch has no others.
    if d.chance(0.5):
        x = d.normal((time, batch, classes), dtype).log_softmax(2)
    else:
        x = d.normal((batch, time, classes), dtype).log_softmax(2).transpose(0, 1)
    lengths = [n - d.integers(n // 4 + 1, (batch,)) for n in (time, longest)]
    inputs = [x, d.integers(classes - 1, (batch, longest)) + 1, *lengths]
    if not d.is_backward:
        return Case(tenon.ctc_loss, inputs, {}, torch.nn.functional.ctc_loss)

    def record(grad: Any, v: Any, targets: Any, frames: Any, labels: Any) -> Any:
        given = v, targets, frames.tolist(), labels.tolist()
        return grad, *given, *aten._ctc_loss(*given), 0

    options = {"reduction": "none", "through_softmax": True}
    peer = Peer("PyTorch", aten._ctc_loss_backward, record)
    return Case(tenon.ctc_loss_backward, [d.normal((batch,), dtype), *inputs], options, peer)


@spec("Variance", "VarianceBackward")
def variance(d: Draw) -> Case:
    x, root = d.activation(), d.chance(0.4)
    axes = axes_of(d, x)
    options = {"axes": axes, "correction": 0, "root": root}
    if not d.is_backward:
        both = torch.std_mean if root else torch.var_mean
        case = Case(tenon.variance, [x], options, lambda v: both(v, axes, correction=0))
        return case.also_numpy(lambda v: (v.std(axes) if root else v.var(axes), v.mean(axes)))

    def record(g: Any, v: Any) -> Any:
        leaf = v.detach().requires_grad_()
        return (leaf.std if root else leaf.var)(axes, correction=0), leaf, g

    peer = Peer("PyTorch", lambda y, leaf, g: torch.autograd.grad(y, leaf, g, True), record)
    return Case(tenon.variance_backward, [d.like(x.sum(axes)).mul_(1000), x], options, peer)


@spec("Cumprod", "CumprodBackward")
def cumprod(d: Draw) -> Case:
    x, axis = d.with_axis()
    x.mul_(0.3 / x.shape[axis] ** 0.5).exp_()  # The products stay near 1.
    if not d.is_backward:
        case = Case(tenon.cumprod, [x], {"axis": axis}, lambda v: v.cumprod(axis))
        return case.also_numpy(lambda v: v.cumprod(axis))
    peer = Peer("PyTorch", aten.cumprod_backward, lambda g, v: (g, v, axis, v.cumprod(axis)))
    return Case(tenon.cumprod_backward, [d.like(x), x], {"axis": axis}, peer)
