"""Tenon's fused operators as `torch.ops.tenon`, with autograd and support for tracing.

Their own gradient is that of the reverse mode, to the first order. So under `torch.func`, and for
the forward mode, each is replaced by the PyTorch operators that it stands for.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.library import custom_op

import tenon

_LIBRARY = torch.library.Library("tenon", "FRAGMENT")


def _new(like: Tensor, shape: Any = None, dtype: Any = None) -> Tensor:
    return like.new_empty(like.shape if shape is None else shape, dtype=dtype)


def _wide(dtype: Any) -> Any:
    return torch.promote_types(dtype, torch.float32)


def _loss_like(
    logits: Tensor, labels: Tensor, _ignored: int, _smoothing: float, reduction: str
) -> Any:
    return _new(logits, labels.shape if reduction == "none" else (), _wide(logits.dtype))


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
        grad.detach(), logits.detach(), labels, **options, out=_new(logits)
    )


def _save_for_loss(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2:]


def _differentiate_loss(ctx: Any, grad: Tensor) -> Any:
    of_logits = torch.ops.tenon.cross_entropy_backward(grad, *ctx.saved_tensors, *ctx.options)
    return of_logits, None, None, None, None


def _unfused_loss(
    logits: Tensor, labels: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    rows = logits.to(_wide(logits.dtype)).reshape(-1, logits.shape[-1])
    options = _loss_options(ignore_index, label_smoothing, reduction)
    loss = torch.nn.functional.cross_entropy(rows, labels.reshape(-1).long(), **options)
    return loss.reshape(labels.shape) if reduction == "none" else loss


def _normalized_like(x: Tensor, *_rest: Any) -> Any:
    kept = (*x.shape[:-1], 1)
    return _new(x), _new(x), _new(x, kept, _wide(x.dtype)), _new(x, kept, _wide(x.dtype))


def _add_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor | None, eps: float, centered: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    y, total, mean, rstd = _normalized_like(x)
    norm: Any = tenon.layer_norm if centered else tenon.rms_norm
    out = (y, mean, rstd, total) if centered else (y, rstd, total)
    with torch.no_grad():
        norm(x, weight, bias, residual, eps=eps, return_sum=True, out=out)
    return y, total, mean if centered else mean.zero_(), rstd


def _unfused_add_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor | None, eps: float, centered: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    total = x + residual
    wide = total.to(_wide(total.dtype))
    mean = wide.mean(-1, keepdim=True) if centered else torch.zeros_like(wide[..., :1])
    rstd = ((wide - mean).square().mean(-1, keepdim=True) + eps).rsqrt()
    y = (wide - mean) * rstd * weight
    return (y if bias is None else y + bias).to(total.dtype), total, mean, rstd


def _gradients_like(
    grad: Tensor, _of_sum: Tensor, _total: Tensor, weight: Tensor, *_rest: Any
) -> Any:
    return _new(grad), _new(weight), _new(weight)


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
_define("cross_entropy_backward", _loss_backward, lambda _grad, logits, *_rest: _new(logits))
_define("add_norm", _add_norm, _normalized_like, _save_for_norm, _differentiate_norm)
_define("add_norm_backward", _add_norm_backward, _gradients_like)
_LIBRARY.impl("cross_entropy", _unfused_loss, "FuncTorchDynamicLayerFrontMode")
_LIBRARY.impl("add_norm", _unfused_add_norm, "FuncTorchDynamicLayerFrontMode")


def _is_in_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


def _normalize_sum(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor | None, eps: float, centered: bool
) -> tuple[Tensor, Tensor]:
    """The terms are promoted as `+` would, since under autocast only one of them has 16 bits."""
    dtype = torch.promote_types(x.dtype, residual.dtype)
    if x.is_cuda and torch.is_autocast_enabled("cuda") and dtype.itemsize == 2:
        total = x + residual  # There, autocast runs the norm in float32, and leaves the sum.
        y, _ = _normalize_sum(total.float(), torch.zeros_like(total), weight, bias, eps, centered)
        return y, total
    if weight.dtype.itemsize < dtype.itemsize:
        weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    function = _unfused_add_norm if _is_in_forward_mode() else torch.ops.tenon.add_norm
    y, total, _, _ = function(x.to(dtype), residual.to(dtype), weight, bias, eps, centered)
    return y, total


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
    function = _unfused_loss if _is_in_forward_mode() else torch.ops.tenon.cross_entropy
    return function(logits, labels, ignore_index, label_smoothing, reduction)


def add_layer_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor | None = None, *, eps: float = 1e-5
) -> tuple[Tensor, Tensor]:
    """The LayerNorm of `x + residual` over the last axis, and that sum.

    >>> x = torch.tensor([1.0, 3.0])
    >>> [y.tolist() for y in add_layer_norm(x, x, torch.ones(2), eps=0)]
    [[-1.0, 1.0], [2.0, 6.0]]
    """
    return _normalize_sum(x, residual, weight, bias, eps, True)


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, *, eps: float = 1e-5
) -> tuple[Tensor, Tensor]:
    """The same for RmsNorm.

    >>> x = torch.tensor([1.0, 1.0])
    >>> [y.tolist() for y in add_rms_norm(x, x, torch.ones(2), eps=0)]
    [[1.0, 1.0], [2.0, 2.0]]
    """
    return _normalize_sum(x, residual, weight, None, eps, False)
