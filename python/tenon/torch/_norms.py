"""Routes for softmax, the norms and pooling."""

from typing import Any

import torch

import tenon
from tenon import Handle
from tenon.torch._table import Tensor, aten, need, need_one_dtype, new, new_image, route, wide


def _add_softmax(forward: Any, backward: Any, log: bool) -> None:
    @route(forward)
    def _forward(h: Handle, x: Tensor, dim: int, to_float: bool) -> Tensor:
        need(not to_float)
        return tenon.softmax(x, axis=dim, log=log, handle=h, out=new(x))

    @route(backward)
    def _backward(h: Handle, grad: Tensor, y: Tensor, dim: int, dtype: Any) -> Tensor:
        need(dtype == y.dtype)
        return tenon.softmax_backward(grad, y, axis=dim, log=log, handle=h, out=new(y))


_add_softmax(aten._softmax.default, aten._softmax_backward_data.default, log=False)
_add_softmax(aten._log_softmax.default, aten._log_softmax_backward_data.default, log=True)


def _saved(result: Any, x: Tensor, *parameters: Tensor | None) -> Any:
    """On the CPU, PyTorch keeps the statistics in the dtype of the parameters."""
    dtype = next((p.dtype for p in parameters if p is not None), x.dtype)
    return result.dst, *(s.to(wide(dtype) if x.is_cuda else dtype) for s in result[1:3])


def _gradients(
    function: Any, h: Handle, out: Tensor, wanted: Any, *tensors: Any, **options: Any
) -> Any:
    """`tensors` are the gradient, x, the statistics and the weight."""
    grad, x, mean, rstd, weight = tensors
    need(weight is not None or not any(wanted[1:]))
    outputs = out, *(new(weight) if each else None for each in wanted[1:])
    options |= {"return_grad_weight": wanted[1], "return_grad_bias": wanted[2]}
    mean, rstd = (s.to(wide(x.dtype)) for s in (mean, rstd))
    function(grad, x, mean, rstd, weight, **options, handle=h, out=outputs)
    return out if wanted[0] else None, *outputs[1:]


def _first_axis(x: Tensor, shape: Any) -> int:
    need(shape and list(x.shape[-len(shape) :]) == list(shape))
    return -len(shape)


@route(aten.native_layer_norm.default)
def _layer_norm(h: Handle, x: Tensor, shape: Any, weight: Tensor, bias: Tensor, eps: float) -> Any:
    axis = _first_axis(x, shape)
    kept = (*x.shape[:axis], *[1] * len(shape))
    out = new(x), new(x, kept, wide(x.dtype)), new(x, kept, wide(x.dtype))
    result = tenon.layer_norm(x, weight, bias, axis=axis, eps=eps, handle=h, out=out)
    return _saved(result, x, weight, bias)


@route(aten.native_layer_norm_backward.default)
def _layer_norm_backward(h: Handle, grad: Tensor, x: Tensor, shape: Any, *rest: Any) -> Any:
    mean, rstd, weight, _, wanted = rest
    tensors = grad, x, mean, rstd, weight
    return _gradients(
        tenon.layer_norm_backward, h, new(x), wanted, *tensors, axis=_first_axis(x, shape)
    )


@route(aten.native_batch_norm.default)
def _batch_norm(h: Handle, x: Tensor, weight: Tensor, bias: Tensor, *rest: Any) -> Any:
    mean, variance, training, momentum, eps = rest
    need(x.dim() >= 2 and (not training or x.numel() > x.shape[1]))
    # PyTorch does not count a change of the running statistics as a new version of them.
    running = {"running_mean": mean, "running_var": variance}
    options: Any = {name: None if s is None else s.data for name, s in running.items()}
    options |= {"training": training, "momentum": momentum, "eps": eps}
    out = new_image(x), *(new(x, x.shape[1:2], wide(x.dtype)) for _ in range(2))
    if training and mean is not None:
        out, options["update_running"] = (*out, None, None), True
    result = tenon.batch_norm(x, weight, bias, **options, handle=h, out=out)
    y, *statistics = _saved(result, x, weight, bias, mean)
    return y, *(s if training or x.is_cuda else s.new_empty(0) for s in statistics)


@route(aten.native_batch_norm_backward.default)
def _batch_norm_backward(h: Handle, grad: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Any:
    running_mean, running_var, mean, rstd, training, eps, wanted = rest
    if not training:
        need(running_mean is not None and running_var is not None)
        mean, rstd = running_mean, (running_var.to(wide(x.dtype)) + eps).rsqrt()
    tensors = grad, x, mean, rstd, weight
    return _gradients(
        tenon.batch_norm_backward, h, new_image(x), wanted, *tensors, training=training
    )


@route(aten.cudnn_batch_norm.default)
def _cudnn_batch_norm(h: Handle, x: Tensor, *rest: Any) -> Any:
    return *_batch_norm(h, x, *rest), new(x, (0,), torch.uint8)


@route(aten.cudnn_batch_norm_backward.default)
def _cudnn_batch_norm_backward(h: Handle, x: Tensor, grad: Tensor, *rest: Any) -> Any:
    *saved, eps, _reserved = rest
    return _batch_norm_backward(h, grad, x, *saved, True, eps, [True] * 3)


@route(aten.native_group_norm.default)
def _group_norm(h: Handle, x: Tensor, weight: Tensor, bias: Tensor, *rest: Any) -> Any:
    *_sizes, groups, eps = rest
    need(x.dim() >= 2 and groups > 0)
    out = new_image(x), *(new(x, (len(x), groups), wide(x.dtype)) for _ in range(2))
    result = tenon.group_norm(x, weight, bias, groups=groups, eps=eps, handle=h, out=out)
    y, *statistics = _saved(result, x, weight, bias)
    return y, *(s.to(x.dtype) if x.is_cuda else s for s in statistics)


@route(aten.native_group_norm_backward.default)
def _group_norm_backward(h: Handle, grad: Tensor, x: Tensor, *rest: Any) -> Any:
    mean, rstd, weight, *_sizes, groups, wanted = rest
    tensors = grad, x, mean, rstd, weight
    return _gradients(tenon.group_norm_backward, h, new_image(x), wanted, *tensors, groups=groups)


def _windows(x: Tensor, window: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> Any:
    """Tenon's parameters, and the shape of the result."""
    stride = stride or window
    lists = [[v] if isinstance(v, int) else list(v) for v in (window, stride, padding, dilation)]
    need(x.dim() == 4 and all(len(values) in (1, 2) for values in lists))
    shape = list(x.shape[:2])
    for n, k, s, p, d in zip(x.shape[2:], *((v * 2)[:2] for v in lists), strict=True):
        need(s > 0 and 2 * p <= k)
        count = (n + 2 * p - d * (k - 1) - 1 + (s - 1 if ceil else 0)) // s + 1
        shape.append(count - (ceil and (count - 1) * s >= n + p))
    need(min(shape) > 0)
    names = "window", "stride", "padding", "dilation"
    return dict(zip(names, lists, strict=True), ceil_mode=ceil), shape


@route(aten.max_pool2d_with_indices.default)
def _max_pool(
    h: Handle,
    x: Tensor,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil: bool = False,
) -> Any:
    options, shape = _windows(x, window, stride, padding, dilation, ceil)
    out = new_image(x, shape), new_image(x, shape, torch.int64)
    return tuple(tenon.pooling(x, **options, return_index=True, handle=h, out=out))


@route(aten.max_pool2d_with_indices_backward.default)
def _max_pool_backward(h: Handle, grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
    options, _ = _windows(x, *rest[:-1])
    return tenon.pooling_backward(grad, rest[-1], **options, handle=h, out=new_image(x))


def _averages(
    x: Tensor,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    count_padding: bool = True,
    divisor: Any = None,
) -> Any:
    need(divisor is None)
    options, shape = _windows(x, window, stride, padding, 1, ceil)
    return options | {"mode": "average", "count_padding": count_padding}, shape


@route(aten.avg_pool2d.default)
def _average_pool(h: Handle, x: Tensor, *rest: Any) -> Tensor:
    options, shape = _averages(x, *rest)
    return tenon.pooling(x, **options, handle=h, out=new_image(x, shape))


@route(aten.avg_pool2d_backward.default)
def _average_pool_backward(h: Handle, grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
    return tenon.pooling_backward(grad, **_averages(x, *rest)[0], handle=h, out=new_image(x))


@route(aten._adaptive_avg_pool2d.default)
def _adaptive_pool(h: Handle, x: Tensor, size: Any) -> Tensor:
    need(x.dim() == 4 and len(size) == 2 and min(size) > 0)
    out = new_image(x, (*x.shape[:2], *size))
    return tenon.pooling(x, mode="average", output_size=size, handle=h, out=out)


@route(aten._adaptive_avg_pool2d_backward.default)
def _adaptive_pool_backward(h: Handle, grad: Tensor, x: Tensor) -> Tensor:
    need(x.dim() == 4)
    need_one_dtype(x, grad)
    options: Any = {"mode": "average", "output_size": grad.shape[2:]}
    return tenon.pooling_backward(grad, **options, handle=h, out=new_image(x))
