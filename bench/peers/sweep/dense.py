"""Specs of products, convolutions and attention. The sweep's mean leaves these rows out."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.sweep.case import Case, Peer, aten, spec
from peers.sweep.draw import Draw

MOST_ELEMENTS = 1_000_000  # Each takes hundreds of multiplications.


def _dtype(d: Draw) -> Any:
    """Without instructions for them, PyTorch takes seconds over 16-bit products of any size."""
    dtype = d.float_dtype()
    d.at_most(MOST_ELEMENTS if dtype.itemsize > 2 else MOST_ELEMENTS // 20)
    return dtype


@spec("MatrixMul", weight=2, is_dense=True)
def matrix_mul(d: Draw) -> Case:
    dtype, kind = _dtype(d), d.one_of("forward", "data", "filter", "generation", "heads")
    if kind == "heads":
        shape = d.with_batch(d.one_of(16, 49, 128, 197), d.one_of(32, 64))
        a, b = d.normal(shape, dtype), d.normal(shape, dtype).mT
    else:
        rows, inputs = d.with_batch(min(d.width(), 2048))
        rows, outputs = d.one_of(1, 1, 4, 8) if kind == "generation" else rows, min(d.width(), 2048)
        shapes = (rows, inputs), (outputs, inputs), (rows, outputs)
        x, w, y = (d.normal(shape, dtype) for shape in shapes)
        a, b = {"data": (y, w), "filter": (y.T, x)}.get(kind, (x, w.T))
    return Case(tenon.matrix_mul, [a, b], {}, torch.matmul)


@spec("Convolution", "ConvolutionBackwardData", "ConvolutionBackwardFilter", is_dense=True)
def convolution(d: Draw) -> Case:
    x = d.images(_dtype(d))
    channels, depthwise = x.shape[1], d.chance(0.25)
    window, stride = d.one_of(3, 5, 7) if depthwise else d.one_of(1, 3, 3), d.one_of(1, 1, 2)
    groups = channels if depthwise else 1
    filters = channels if depthwise else min(max(channels * d.one_of(1, 2), 16), 512)
    w = d.normal((filters, channels // groups, window, window), x.dtype).mul_(0.1)
    if not x.is_contiguous():
        w = w.contiguous(memory_format=torch.channels_last)
    options: Any = {"stride": stride, "padding": window // 2, "groups": groups}
    if not d.is_backward:
        return Case(tenon.convolution, [x, w], options, partial(functional.conv2d, **options))

    of_data = d.operator.endswith("Data")
    geometry = [stride] * 2, [window // 2] * 2, [1, 1], False, [0, 0], groups

    def with_tenon(grad: Any, src: Any, weight: Any, **given: Any) -> Any:
        if of_data:
            return tenon.convolution_backward_data(grad, weight, shape=src.shape, **given)
        given |= {"shape": weight.shape, "return_grad_bias": False}
        return tenon.convolution_backward_filter(grad, src, **given)

    def pytorch(*tensors: Any) -> Any:
        wanted = [of_data, not of_data, False]
        return aten.convolution_backward(*tensors, None, *geometry, wanted)[0 if of_data else 1]

    return Case(with_tenon, [d.like(tenon.convolution(x, w, **options)), x, w], options, pytorch)


@spec("Attention", "AttentionBackward", is_dense=True)
def attention(d: Draw) -> Case:
    dtype, heads, width = _dtype(d), d.one_of(2, 4, 8, 12), d.one_of(32, 64, 64, 128)
    tokens = min(d.one_of(49, 77, 128, 197, 512, 1024), max(d.size // heads // width, 16))
    shape = d.with_batch(tokens, heads, width)
    q, k, v, grad = (d.normal(shape, dtype).transpose(1, 2) for _ in range(4))
    causal = d.chance(0.5)
    attend = partial(functional.scaled_dot_product_attention, is_causal=causal)
    if not d.is_backward:
        queries = q if causal or d.chance(0.6) else q[:, :, :1]
        return Case(tenon.attention, [queries, k, v], {"causal": causal}, attend)

    def record(g: Any, *tensors: Any) -> Any:
        leaves = [x.detach().requires_grad_() for x in tensors[:3]]
        return attend(*leaves), leaves, g

    inputs = [grad, q, k, v, *tenon.attention(q, k, v, causal=causal)]
    backward = Peer("PyTorch", lambda *recorded: torch.autograd.grad(*recorded, True), record)
    return Case(tenon.attention_backward, inputs, {"causal": causal}, backward)
