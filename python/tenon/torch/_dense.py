"""Routes for products, convolutions and attention."""

from typing import Any

import torch

import tenon
from tenon import Handle
from tenon.torch._table import Tensor, aten, need, need_one_dtype, new, new_image, route, wide


def _product(h: Handle, rank: int, a: Tensor, b: Tensor, *terms: Tensor | None) -> Tensor:
    need(a.dim() == b.dim() == rank and a.shape[:-2] == b.shape[:-2])
    return tenon.matrix_mul(a, b, *terms, handle=h, out=new(a, (*a.shape[:-1], b.shape[-1])))


@route(aten.mm.default)
def _mm(h: Handle, a: Tensor, b: Tensor) -> Tensor:
    return _product(h, 2, a, b)


@route(aten.bmm.default)
def _bmm(h: Handle, a: Tensor, b: Tensor) -> Tensor:
    return _product(h, 3, a, b)


@route(aten.addmm.default)
def _addmm(h: Handle, term: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    need(beta == 1 and alpha == 1)
    need_one_dtype(a, term)
    return _product(h, 2, a, b, *((term,) if term.dim() == 1 else (None, term)))


def _sliding(x: Tensor, weight: Tensor, *geometry: Any) -> Any:
    """Tenon's parameters, and the shape of the result."""
    *lists, transposed, _output_padding, groups = geometry
    axes = x.dim() - 2
    need(not transposed and weight.dim() == x.dim() and all(len(v) in (1, axes) for v in lists))
    shape = [len(x), len(weight)]
    each = ((list(v) * axes)[:axes] for v in lists)
    for n, k, s, p, d in zip(x.shape[2:], weight.shape[2:], *each, strict=True):
        need(s > 0)
        shape.append((n + 2 * p - d * (k - 1) - 1) // s + 1)
    need(min(shape) > 0)
    return dict(zip(("stride", "padding", "dilation"), lists, strict=True), groups=groups), shape


@route(aten.convolution.default)
def _convolution(h: Handle, x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Tensor:
    need_one_dtype(x, bias)
    options, shape = _sliding(x, weight, *geometry)
    return tenon.convolution(
        x, weight, bias, **options, handle=h, out=new_image(x, shape, also=weight)
    )


@route(aten.convolution_backward.default)
def _convolution_backward(h: Handle, grad: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Any:
    _bias_shape, *geometry, wanted = rest
    options, _ = _sliding(x, weight, *geometry)
    of_x = of_weight = of_bias = None
    if wanted[0]:
        of_x = new_image(x, also=weight)
        tenon.convolution_backward_data(grad, weight, **options, handle=h, out=of_x)
    if wanted[1]:
        of_weight = new_image(weight, also=x)
        options |= {"return_grad_bias": False}
        tenon.convolution_backward_filter(grad, x, **options, handle=h, out=(of_weight, None))
    if wanted[2]:
        of_bias = new(weight, weight.shape[:1])
        tenon.reduce(grad, axes=[0, *range(2, grad.dim())], handle=h, out=of_bias)
    return of_x, of_weight, of_bias


def _named(op: Any, args: Any, kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of any of PyTorch's attentions by name, and Tenon's keywords."""
    named = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False))
    named |= kwargs
    q, k, v, causal = named["query"], named["key"], named["value"], named.get("is_causal", False)
    need(not named.get("dropout_p") and not named.get("return_debug_mask"))
    need(q.dim() == k.dim() == v.dim() == 4 and q.shape[3] == v.shape[3])
    # Some of them align a causal mask at the bottom right.
    need(not causal or q.shape[2] == k.shape[2] or "cpu" in op.name())
    mask = named.get("attn_mask", named.get("attn_bias"))
    return named, {"mask": mask, "causal": causal, "scale": named.get("scale")}


def _rows_of(lse: Tensor, q: Tensor) -> Tensor:
    """Some kernels pad their statistics, or give them a last axis."""
    return lse.flatten(2)[:, :, : q.shape[2]]


def _add_attention(forward: Any, backward: Any, spare_gradients: int) -> None:
    @route(forward)
    def _forward(h: Handle, *args: Any, **kwargs: Any) -> Any:
        named, options = _named(forward, args, kwargs)
        q = named["query"]
        # Each kernel has its own extra results and strides, which its meta function knows.
        hollow = {n: x.to("meta") if isinstance(x, torch.Tensor) else x for n, x in named.items()}
        results = [
            q.new_empty_strided(x.shape, x.stride(), dtype=x.dtype)
            if isinstance(x, torch.Tensor)
            else x
            for x in forward(**hollow)
        ]
        out = results[0], new(q, q.shape[:3], wide(q.dtype))
        lse = tenon.attention(q, named["key"], named["value"], **options, handle=h, out=out).lse
        if results[1].numel():  # For a query with no key, PyTorch saves 0.
            _rows_of(results[1].zero_(), q).copy_(lse.masked_fill_(lse.isneginf(), 0))
        return tuple(results)

    @route(backward)
    def _backward(h: Handle, grad: Tensor, *args: Any, **kwargs: Any) -> Any:
        named, options = _named(backward, (grad, *args), kwargs)
        need(not named.get("grad_input_mask", [False])[-1])
        qkv = named["query"], named["key"], named["value"]
        saved = named["out"], _rows_of(named["logsumexp"], qkv[0])
        out = tuple(new(x.transpose(1, 2)).transpose(1, 2) for x in qkv)
        tenon.attention_backward(grad, *qkv, *saved, **options, handle=h, out=out)
        return *out, *[None] * spare_gradients


for _kernel in (
    "flash_attention_for_cpu",
    "flash_attention",
    "cudnn_attention",
    "efficient_attention",
):
    _name = f"_scaled_dot_product_{_kernel}"
    _pair = getattr(aten, _name).default, getattr(aten, f"{_name}_backward").default
    _add_attention(*_pair, spare_gradients=int("efficient" in _kernel))
