"""Specs of padding, and of images as matrices of their windows."""

from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.padding import ATEN_NAMES
from peers.sweep.case import Case, Peer, aten, spec
from peers.sweep.draw import FEWEST, Draw


def _padded(d: Draw) -> tuple[Any, list[int], str]:
    """A tensor, its amounts as PyTorch lists them, and a mode."""
    dtype = d.float_dtype()
    mode = d.one_of("constant", "constant", "reflect", "reflect", "replicate", "circular")
    if d.chance(0.75):
        before, after = d.one_of((1, 1), (1, 1), (0, 1), (2, 2), (3, 3))
        return d.images(dtype), [before, after] * 2, mode
    if mode == "constant":  # Tokens or their features, up to a round number.
        amounts = [0, d.between(1, 64)]
        return d.normal(d.tokens(), dtype), d.one_of(amounts, [0, 0, *amounts]), mode
    length = d.between(256, min(d.size, 160_000))  # A sound, for a causal or a centred filter.
    amount = d.one_of(2, 6, 200)
    return d.normal(d.with_batch(1, length), dtype), [amount, d.one_of(0, amount)], mode


@spec("Pad", "PadBackward", weight=2)
def pad(d: Draw) -> Case:
    x, amounts, mode = _padded(d)
    options = {"before": tuple(amounts[-2::-2]), "after": tuple(amounts[::-2]), "mode": mode}
    if not d.is_backward:
        return Case(tenon.pad, [x], options, lambda v: functional.pad(v, amounts, mode))

    def with_src(grad: Any) -> Any:
        v = x.to(grad.dtype).detach().requires_grad_(mode == "circular")
        return grad, v, functional.pad(v, amounts, mode) if v.requires_grad else None

    def backward(grad: Any, v: Any, y: Any) -> Any:
        if mode == "constant":
            return functional.pad(grad, [-n for n in amounts])
        if mode == "circular":
            return torch.autograd.grad(y, v, grad, retain_graph=True)
        name = f"{ATEN_NAMES[mode]}_pad{len(amounts) // 2}d_backward"
        return getattr(aten, name)(grad, v, amounts)

    grad = d.like(functional.pad(x, amounts))
    return Case(tenon.pad_backward, [grad], options, Peer("PyTorch", backward, with_src))


@spec("Unfold", "Fold")
def rearrange(d: Draw) -> Case:
    window, stride, padding = d.one_of(
        (3, 1, 1), (3, 1, 1), (3, 2, 1), (2, 2, 0), (4, 4, 0), (7, 4, 2), (5, 1, 2)
    )
    d.size = max(d.size * stride**2 // window**2, FEWEST)
    x = d.images(d.float_dtype())
    options: dict[str, Any] = {"window": window, "stride": stride, "padding": padding}
    geometry = window, 1, padding, stride
    if d.operator == "Unfold":
        return Case(tenon.unfold, [x], options, lambda v: functional.unfold(v, *geometry))
    size = options["output_size"] = tuple(x.shape[2:])
    columns = d.like(functional.unfold(x, *geometry))
    return Case(tenon.fold, [columns], options, lambda v: functional.fold(v, size, *geometry))
