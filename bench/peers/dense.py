"""The convolutions of ResNet-18 and of depthwise networks, and the dense work of a decoder."""

from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch
from torch.nn import functional

import tenon
from peers import onednn
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import LAYOUTS, aten, randn, tensor_job

DIRECTIONS = ("forward", "data", "filter")


class Layer(NamedTuple):
    channels: int
    filters: int
    side: int
    window: int
    stride: int
    depthwise: bool = False
    dilation: int = 1
    is_1d: bool = False

    @property
    def kind(self) -> str:
        if self.depthwise:
            return "Depthwise"
        return "3x3 at stride 1" if (self.window, self.stride) == (3, 1) else "Other convolutions"

    def __str__(self) -> str:
        kind = "depthwise" if self.depthwise else f"to {self.filters}"
        window = f"{self.window} taps" if self.is_1d else f"{self.window}x{self.window}"
        dilated = " dilated" if self.dilation > 1 else ""
        return f"{window}/{self.stride}{dilated} {self.channels} {kind} at {self.side}"


LAYERS = [Layer(3, 64, 224, 7, 2), Layer(64, 64, 56, 3, 1)]
for _wide, _side in ((128, 28), (256, 14), (512, 7)):
    LAYERS += [Layer(_wide // 2, _wide, 2 * _side, window, 2) for window in (3, 1)]
    LAYERS += [Layer(_wide, _wide, _side, 3, 1)]
LAYERS += [Layer(c, c, n, 3, s, True) for c, n, s in ((96, 112, 2), (144, 56, 1), (576, 14, 1))]
LAYERS += [Layer(96, 96, 56, 7, 1, True), Layer(384, 384, 14, 7, 1, True)]
LAYERS += [Layer(192, 192, 32, 3, 1, True, 2), Layer(256, 256, 1000, 31, 1, True, is_1d=True)]

LINEARS = {"qkv": (768, 2304), "out": (768, 768), "up": (768, 3072), "down": (3072, 768)}
LINEARS["head"] = 768, 50257


def _dtype(m: Machine) -> str:
    return "float32" if isinstance(m, Cpu) else "bfloat16"


def convolution(m: Machine, layer: Layer, direction: int, layout: str) -> Job:
    groups = layer.channels if layer.depthwise else 1
    padding, axes = layer.window // 2 * layer.dilation, 1 if layer.is_1d else 2
    batch, side = 16 if isinstance(m, Cpu) else 256, layer.side // layer.stride
    x = randn(m, (batch, layer.channels, *[layer.side] * axes), _dtype(m), layout)
    y = randn(m, (batch, layer.filters, *[side] * axes), _dtype(m), layout)
    w = randn(
        m, (layer.filters, layer.channels // groups, *[layer.window] * axes), _dtype(m), layout
    )
    steps = {"stride": layer.stride, "padding": padding, "dilation": layer.dilation}
    options: Any = {**steps, "groups": groups}
    geometry = *([value] * axes for value in steps.values()), False, [0] * axes, groups

    if direction == 0:
        job, (out,) = tensor_job(m, tenon.convolution, x, w, **options)
        job.add("PyTorch", partial(aten.convolution, x, w, None, *geometry))
    else:
        if direction == 1:
            job, (out,) = tensor_job(
                m, tenon.convolution_backward_data, y, w, shape=x.shape, **options
            )
        else:
            options |= {"shape": w.shape, "return_grad_bias": False}
            job, (out,) = tensor_job(m, tenon.convolution_backward_filter, y, x, **options)
        wanted = [direction == 1, direction == 2, False]
        backward = partial(aten.convolution_backward, y, x, w, None, *geometry, wanted)
        job.add("PyTorch", lambda: backward()[direction - 1])
    job.compared, job.flops = 1, 2 * y.numel() * w[0].numel()

    if isinstance(m, Cpu) and axes == 2 and layer.dilation == 1:
        tensors = [x, w, y]
        tensors[(2, 0, 1)[direction]] = out
        if groups > 1:
            tensors[1] = tensors[1].unflatten(0, (groups, -1))
        settings = [(direction, layer.stride, padding, any_format) for any_format in (0, 1)]
        job.add("oneDNN", *onednn.jobs("convolution", tensors, out, *settings))
    return job


def linear(m: Machine, inputs: int, outputs: int, direction: int) -> Job:
    tokens = 256 if isinstance(m, Cpu) else 16384
    outputs += 0 if isinstance(m, Cpu) else -outputs % 64
    shapes = (tokens, inputs), (outputs, inputs), (tokens, outputs)
    x, w, y = (randn(m, shape, _dtype(m)) for shape in shapes)
    a, b = ((x, w.T), (y, w), (y.T, x))[direction]
    job, (out,) = tensor_job(m, tenon.matrix_mul, a, b)
    job.flops = 2 * tokens * inputs * outputs
    job.add("PyTorch", partial(torch.mm, a, b, out=out))
    if isinstance(m, Cpu):
        job.add("oneDNN", *onednn.jobs("product", [a, b, out], out, ()))
    return job


def attention(m: Machine, tokens: int, is_backward: bool) -> Job:
    batch = max((2048 if isinstance(m, Cpu) else 16384) // tokens, 1)
    packed = randn(m, (batch, tokens, 3, 12, 64), _dtype(m))
    q, k, v = packed.permute(2, 0, 3, 1, 4)
    attend = partial(functional.scaled_dot_product_attention, is_causal=True)
    if is_backward:
        grad = randn(m, (batch, tokens, 12, 64), _dtype(m)).transpose(1, 2)
        saved = tenon.attention(q, k, v, causal=True, handle=m.handle)
        job, _ = tensor_job(m, tenon.attention_backward, grad, q, k, v, *saved, causal=True)
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        job.add("PyTorch", partial(torch.autograd.grad, attend(*leaves), leaves, grad, True))
    else:
        job, _ = tensor_job(m, tenon.attention, q, k, v, causal=True)
        job.add("PyTorch", partial(attend, q, k, v))
        job.compared = 1
    # Two products forward and five backward, on the half of the scores that is not masked.
    job.flops = (5 if is_backward else 2) * q.numel() * tokens
    return job


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("MatrixMul")
    for name, (inputs, outputs) in LINEARS.items():
        for direction, word in enumerate(DIRECTIONS):
            rows.add(f"{name} {inputs} to {outputs}, {word}", linear, inputs, outputs, direction)
    rows.group = "Attention"
    for tokens in (49, 128, 1024, 4096):
        rows.add(f"Attention, {tokens} tokens", attention, tokens, False)
        rows.add(f"AttentionBackward, {tokens} tokens", attention, tokens, True)
    for kind, layout in product(("3x3 at stride 1", "Other convolutions", "Depthwise"), LAYOUTS):
        rows.group = f"{kind}, {layout}"
        for layer in (layer for layer in LAYERS if layer.kind == kind):
            for direction, word in enumerate(DIRECTIONS):
                rows.add(f"{layer}, {word}", convolution, layer, direction, layout)
    return rows
