"""Specs of sampling at a grid, and of deformable convolutions."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.sweep.case import Case, aten, spec
from peers.sweep.draw import Draw

MODES = ("linear", "nearest", "cubic")  # Both in PyTorch's order.
PADDINGS = ("zeros", "border", "reflection")


def _coarse(values: Any, dtype: Any, steps: int) -> Any:
    """Coordinates of so few bits fall in the same pixel in f32 as in the check's f64."""
    return values.mul(steps).round_().div_(steps).to(dtype)


@spec("GridSample", "GridSampleBackward")
def grid_sample(d: Draw) -> Case:
    dtype = d.at_most(4_000_000).float_dtype()
    side = d.one_of(28, 64, 128, 224, 512)
    is_picture = d.chance(0.4) and side * side <= d.size
    x = d.images(dtype, d.with_batch(d.one_of(1, 2, 3, 3), side, side) if is_picture else None)
    images, channels, side, _ = x.shape
    kind = d.one_of("warp", "warp", "crop", "points")
    size = {"warp": (side, side), "crop": (side // 2,) * 2, "points": (d.between(4, 300), 4)}[kind]
    if kind == "points":
        grid = d.normal((images, *size, 2)) / 2
    else:
        theta = torch.eye(2, 3) + d.normal((images, 2, 3)) / 5
        grid = functional.affine_grid(theta, [images, 1, *size], align_corners=False)
    inputs = [x, _coarse(grid, dtype, 4096)]
    settings = d.one_of(0, 0, 0, 0, 1, 2), d.one_of(0, 0, 1, 2), d.chance(0.4)
    options = {
        "mode": MODES[settings[0]],
        "padding": PADDINGS[settings[1]],
        "align_corners": settings[2],
    }
    if not d.is_backward:
        return Case(
            tenon.grid_sample,
            inputs,
            options,
            lambda *given: aten.grid_sampler_2d(*given, *settings),
            note=kind,
        )

    def pytorch(*given: Any) -> Any:
        return aten.grid_sampler_2d_backward(*given, *settings, [True, True])

    layout = torch.contiguous_format if x.is_contiguous() else torch.channels_last
    grad = d.normal((images, channels, *size), dtype).contiguous(memory_format=layout)
    return Case(tenon.grid_sample_backward, [grad, *inputs], options, pytorch, note=kind)


@spec("AffineGrid", "AffineGridBackward")
def affine_grid(d: Draw) -> Case:
    dtype, aligns = d.at_most(4_000_000).float_dtype(), d.chance(0.4)
    side = d.one_of(*(n for n in (7, 28, 32, 64, 224, 512) if 2 * n * n <= d.size))
    shape = d.with_batch(side, side, 2)
    settings = {"size": [shape[0], 1, side, side], "align_corners": aligns}
    if d.is_backward:
        pytorch = partial(aten.affine_grid_generator_backward, **settings)
        return Case(
            tenon.affine_grid_backward, [d.normal(shape, dtype)], {"align_corners": aligns}, pytorch
        )
    options = {"size": (side, side), "align_corners": aligns}
    theta = d.normal((shape[0], 2, 3), dtype)
    return Case(
        tenon.affine_grid, [theta], options, partial(aten.affine_grid_generator, **settings)
    )


@spec("DeformableConvolution", "DeformableConvolutionBackward", is_dense=True)
def deformable_convolution(d: Draw) -> Case:
    from torchvision.ops import deform_conv2d

    dtype = d.at_most(300_000).one_of(torch.float32, torch.float32, torch.float32, torch.float64)
    x = d.images(dtype)
    images, channels, side, _ = x.shape
    groups, offset_groups = (d.one_of(1, 1, 1, 4, 8) if channels % 8 == 0 else 1 for _ in range(2))
    filters, stride = min(max(channels, 16), 512), d.one_of(1, 1, 2)
    size = ((side - 1) // stride + 1,) * 2
    offset = _coarse(d.normal((images, 18 * offset_groups, *size)), dtype, 4096)
    mask = d.normal((images, 9 * offset_groups, *size), dtype)
    inputs = [x, offset, d.normal((filters, channels // groups, 3, 3), dtype), mask]
    options = {"stride": stride, "padding": 1}

    def forward(src: Any, moves: Any, weight: Any, factors: Any) -> Any:
        return deform_conv2d(src, moves, weight, None, stride, 1, 1, factors)

    def backward(grad: Any, src: Any, moves: Any, weight: Any, factors: Any) -> Any:
        geometry = stride, stride, 1, 1, 1, 1, groups, offset_groups, True
        tensors = grad, src, weight, moves, factors, src.new_zeros(filters)
        grads = torch.ops.torchvision._deform_conv2d_backward(*tensors, *geometry)
        return [grads[i] for i in (0, 2, 1, 3, 4)]

    if not d.is_backward:
        return Case(tenon.deformable_convolution, inputs, options, forward)
    grad = d.normal((images, filters, *size), dtype)
    return Case(tenon.deformable_convolution_backward, [grad, *inputs], options, backward)
