"""Tenon's fused operators as `torch.ops.tenon`, with autograd and support for tracing."""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

import tenon
from tenon.torch._table import new, wide


def _loss_like(
    logits: Tensor, labels: Tensor, _ignored: int, _smoothing: float, reduction: str
) -> Any:
    return new(logits, labels.shape if reduction == "none" else (), wide(logits.dtype))


def _loss_options(ignore_index: int, label_smoothing: float, reduction: str) -> Any:
    return {
        "ignore_index": ignore_index,
        "label_smoothing": label_smoothing,
        "reduction": reduction,
    }


def _loss(
    logits: Tensor, labels: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    options = ignore_index, label_smoothing, reduction
    out = _loss_like(logits, labels, *options)
    return tenon.cross_entropy(logits.detach(), labels, **_loss_options(*options), out=out)


def _loss_backward(
    grad: Tensor,
    logits: Tensor,
    labels: Tensor,
    ignore_index: int,
    label_smoothing: float,
    reduction: str,
) -> Tensor:
    options = _loss_options(ignore_index, label_smoothing, reduction)
    return tenon.cross_entropy_backward(
        grad.detach(), logits.detach(), labels, **options, out=new(logits)
    )


def _save_for_loss(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2:]


def _differentiate_loss(ctx: Any, grad: Tensor) -> Any:
    of_logits = torch.ops.tenon.cross_entropy_backward(grad, *ctx.saved_tensors, *ctx.options)
    return of_logits, None, None, None, None


def _normalized_like(x: Tensor, *_rest: Any) -> Any:
    kept = (*x.shape[:-1], 1)
    return new(x), new(x), new(x, kept, wide(x.dtype)), new(x, kept, wide(x.dtype))


def _add_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor | None, eps: float, centered: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    y, total, mean, rstd = _normalized_like(x)
    norm: Any = tenon.layer_norm if centered else tenon.rms_norm
    out = (y, mean, rstd, total) if centered else (y, rstd, total)
    with torch.no_grad():
        norm(x, weight, bias, residual, eps=eps, return_sum=True, out=out)
    return y, total, mean if centered else mean.zero_(), rstd


def _gradients_like(
    grad: Tensor, _of_sum: Tensor, _total: Tensor, weight: Tensor, *_rest: Any
) -> Any:
    return new(grad), new(weight), new(weight)


def _add_norm_backward(
    grad: Tensor,
    of_sum: Tensor,
    total: Tensor,
    weight: Tensor,
    mean: Tensor,
    rstd: Tensor,
    centered: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    out: tuple[Tensor, Tensor, Tensor] = _gradients_like(grad, of_sum, total, weight)
    backward: Any = tenon.layer_norm_backward if centered else tenon.rms_norm_backward
    with torch.no_grad():
        backward(grad, total, *([mean] if centered else []), rstd, weight, grad_sum=of_sum, out=out)
    return out


def _save_for_norm(ctx: Any, inputs: Any, output: Any) -> None:
    _, _, weight, bias, _, ctx.centered = inputs
    _, total, mean, rstd = output
    ctx.save_for_backward(total, weight, mean, rstd)
    ctx.mark_non_differentiable(mean, rstd)
    ctx.has_bias = bias is not None


def _differentiate_norm(ctx: Any, grad: Tensor, of_sum: Tensor, *_of_statistics: Any) -> Any:
    backward = torch.ops.tenon.add_norm_backward
    of_x, of_weight, of_bias = backward(grad, of_sum, *ctx.saved_tensors, ctx.centered)
    return of_x, of_x, of_weight, of_bias if ctx.has_bias else None, None, None


def _define(
    name: str, function: Any, fake: Any, save: Any = None, differentiate: Any = None
) -> None:
    op = custom_op(f"tenon::{name}", function, mutates_args=(), device_types=("cpu", "cuda"))
    op.register_fake(fake)
    if differentiate:
        op.register_autograd(differentiate, setup_context=save)


_define("cross_entropy", _loss, _loss_like, _save_for_loss, _differentiate_loss)
_define("cross_entropy_backward", _loss_backward, lambda _grad, logits, *_rest: new(logits))
_define("add_norm", _add_norm, _normalized_like, _save_for_norm, _differentiate_norm)
_define("add_norm_backward", _add_norm_backward, _gradients_like)


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0,
    reduction: str = "mean",
) -> Tensor:
    """The loss over the last axis, in float32 for 16-bit logits. No softmax is stored.

    >>> round(cross_entropy(torch.zeros(1, 2), torch.tensor([1])).item(), 4)
    0.6931
    """
    return torch.ops.tenon.cross_entropy(logits, labels, ignore_index, label_smoothing, reduction)


def add_layer_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor | None = None, *, eps: float = 1e-5
) -> tuple[Tensor, Tensor]:
    """The LayerNorm of `x + residual` over the last axis, and that sum.

    >>> x = torch.tensor([1.0, 3.0])
    >>> [y.tolist() for y in add_layer_norm(x, x, torch.ones(2), eps=0)]
    [[-1.0, 1.0], [2.0, 6.0]]
    """
    y, total, _, _ = torch.ops.tenon.add_norm(x, residual, weight, bias, eps, True)
    return y, total


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, *, eps: float = 1e-5
) -> tuple[Tensor, Tensor]:
    """The same for RmsNorm.

    >>> x = torch.tensor([1.0, 1.0])
    >>> [y.tolist() for y in add_rms_norm(x, x, torch.ones(2), eps=0)]
    [[1.0, 1.0], [2.0, 2.0]]
    """
    y, total, _, _ = torch.ops.tenon.add_norm(x, residual, weight, None, eps, False)
    return y, total
