"""Specs of reductions over axes and over windows."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.sweep.case import Case, Peer, aten, spec
from peers.sweep.draw import Draw

REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "log_sum_exp": torch.logsumexp,
    "sum_of_squares": lambda x, axes: torch.linalg.vector_norm(x, dim=axes).square_(),
    "any": torch.any,
}


def axes_of(d: Draw, x: Any) -> tuple[int, ...]:
    """All axes, the last, all but the last, or for an image its pixels, channels or all else."""
    every = tuple(range(x.dim()))
    if x.dim() == 4:
        return d.one_of(every, (2, 3), (2, 3), (1,), (0, 2, 3), (0, 2, 3))
    return d.one_of(every, every[-1:], every[-1:], every[:-1])


@spec("Reduce", weight=4)
def reduce(d: Draw) -> Case:
    mode, x = d.one_of("sum", "sum", "sum", "mean", *REDUCTIONS), d.activation()
    if mode == "any":
        x = x > 3
    elif x.dtype == torch.float16:
        x.mul_(1 / 32)  # Or a sum of squares would overflow.
    axes = axes_of(d, x)
    options = {"mode": mode, "axes": axes}
    return Case(tenon.reduce, [x], options, lambda v: REDUCTIONS[mode](v, axes))


@spec("ReduceBackward")
def reduce_backward(d: Draw) -> Case:
    mode, x = d.one_of("sum", "mean", "max", "log_sum_exp"), d.activation()
    axes = axes_of(d, x)
    grad = d.like(x.sum(axes)).mul_(100)

    def record(g: Any, v: Any) -> Any:
        leaf = v.detach().requires_grad_()
        return REDUCTIONS[mode](leaf, axes), leaf, g

    def backward(y: Any, leaf: Any, g: Any) -> Any:
        (result,) = torch.autograd.grad(y, leaf, g, True)
        return result.contiguous() if 0 in result.stride() else result  # A sum's is only a view.

    options = {"mode": mode, "axes": axes}
    return Case(tenon.reduce_backward, [grad, x], options, Peer("PyTorch", backward, record))


@spec("Pooling", "PoolingBackward", weight=2)
def pooling(d: Draw) -> Case:
    x = d.images(d.float_dtype())
    mode = d.one_of("max", "max", "average")
    window, stride, padding = d.one_of((2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 1, 1), (5, 1, 2))
    options: dict[str, Any] = {"mode": mode, "window": window, "stride": stride, "padding": padding}
    geometry = [[n, n] for n in (window, stride, padding)]
    if d.chance(0.25):
        side = min(d.one_of(1, 1, 1, 3, 7), x.shape[-1])
        return _adaptive_pooling(d, x, side)
    if not d.is_backward:
        pool = functional.max_pool2d_with_indices if mode == "max" else functional.avg_pool2d
        options["return_index"] = mode == "max"
        return Case(tenon.pooling, [x], options, lambda v: pool(v, *geometry))

    y, index = functional.max_pool2d_with_indices(x, *geometry)

    def backward(grad: Any, chosen: Any, v: Any) -> Any:
        if mode == "max":
            return aten.max_pool2d_with_indices_backward(grad, v, *geometry, [1, 1], False, chosen)
        return aten.avg_pool2d_backward(grad, v, *geometry, False, True, None)

    inputs = [d.like(y), index if mode == "max" else None, x]
    return Case(_pooling_backward, inputs, options, backward)


def _pooling_backward(grad: Any, index: Any, x: Any, **options: Any) -> Any:
    return tenon.pooling_backward(grad, index, shape=x.shape, **options)


def _adaptive_pooling(d: Draw, x: Any, side: int) -> Case:
    options = {"mode": "average", "output_size": side}
    if not d.is_backward:
        return Case(tenon.pooling, [x], options, lambda v: functional.adaptive_avg_pool2d(v, side))
    inputs = [d.like(functional.adaptive_avg_pool2d(x, side)), None, x]
    case = Case(
        _pooling_backward,
        inputs,
        options,
        lambda grad, _, v: aten._adaptive_avg_pool2d_backward(grad, v),
    )
    if side > 1:
        return case
    return case.also(lambda grad, _, v: grad.expand(v.shape) / (v.shape[2] * v.shape[3]))
