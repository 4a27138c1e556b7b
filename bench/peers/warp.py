"""Warps of images and of features, and deformable convolutions."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers.data import Shape
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import onnx_runtime
from peers.tensors import add_pytorch, aten, randn, tensor_job

MODES = ("linear", "nearest", "cubic")  # In PyTorch's order.


def _grid(m: Machine, kind: str, images: int, size: Shape) -> Any:
    """A rotation, a flow of a few pixels, or points anywhere."""
    grid = randn(m, (images, *size, 2))
    if kind == "scattered":
        return grid.uniform_(-1, 1)
    theta = [[0.9, -0.3, 0.02], [0.3, 0.9, 0.0]] if kind == "rotated" else [[1, 0, 0], [0, 1, 0]]
    thetas = grid.new_tensor(theta).expand(images, 2, 3)
    smooth = functional.affine_grid(thetas, [images, 1, *size], align_corners=False)
    return grid.mul_(0 if kind == "rotated" else 3 / size[1]).add_(smooth)


def grid_sample(
    m: Machine, shape: Shape, size: Shape, kind: str, mode: str, layout: str, is_backward: bool
) -> Job:
    shape = shape[0] * m.scale, *shape[1:]
    x, grid = randn(m, shape, layout=layout), _grid(m, kind, shape[0], size)
    settings = MODES.index(mode), 0, False
    if is_backward:
        grad = randn(m, (*shape[:2], *size), layout=layout)
        job, _ = tensor_job(m, tenon.grid_sample_backward, grad, x, grid, mode=mode)
        job.compared = 1  # The grid's gradient jumps at each pixel, and so with rounding.
        backward = partial(aten.grid_sampler_2d_backward, grad, x, grid, *settings, [True, True])
        job.add("PyTorch", backward)
        return job
    job, (out,) = tensor_job(m, tenon.grid_sample, x, grid, mode=mode)
    add_pytorch(m, job, lambda *given: aten.grid_sampler_2d(*given, *settings), x, grid)
    if isinstance(m, Cpu) and layout == "NCHW" and mode == "linear":
        arrays = [x.numpy(), grid.numpy()]
        job.add("ONNX Runtime", onnx_runtime(m.threads, "GridSample", arrays, out.numpy()))
    return job


def affine_grid(m: Machine, images: int, side: int, is_backward: bool) -> Job:
    shape = [images * m.scale, 1, side, side]
    if is_backward:
        grad = randn(m, (shape[0], side, side, 2))
        job, _ = tensor_job(m, tenon.affine_grid_backward, grad)
        job.add("PyTorch", partial(aten.affine_grid_generator_backward, grad, shape, False))
        return job
    theta = randn(m, (shape[0], 2, 3))
    job, _ = tensor_job(m, tenon.affine_grid, theta, size=(side, side))
    return add_pytorch(m, job, lambda given: functional.affine_grid(given, shape, False), theta)


def deformable(m: Machine, shape: Shape, offset_groups: int, is_backward: bool) -> Job:
    from torchvision.ops import deform_conv2d

    images, channels, *size = shape[0] * m.scale, *shape[1:]
    x, grad = (randn(m, (images, channels, *size)) for _ in range(2))
    offset, mask = (randn(m, (images, n * offset_groups, *size)) for n in (18, 9))
    weight, bias = randn(m, (channels, channels, 3, 3)), randn(m, (channels,))
    if is_backward:
        given = grad, x, offset, weight, mask
        job, _ = tensor_job(m, tenon.deformable_convolution_backward, *given, padding=1)
        backward = torch.ops.torchvision._deform_conv2d_backward
        geometry = 1, 1, 1, 1, 1, 1, 1, offset_groups, True
        job.add("torchvision", partial(backward, grad, x, weight, offset, mask, bias, *geometry))
        job.compared = 1
    else:
        given = x, offset, weight, mask, bias
        job, _ = tensor_job(m, tenon.deformable_convolution, *given, padding=1)
        job.add("torchvision", partial(deform_conv2d, x, offset, weight, bias, 1, 1, 1, mask))
    job.flops = (4 if is_backward else 2) * grad.numel() * weight[0].numel()
    return job


# The image, the grid's size and kind, the mode, the layout, and whether it has a backward row.
SAMPLINGS = {
    "a frame by its flow": ((1, 3, 720, 1280), (720, 1280), "flow", "linear", "NCHW", True),
    "an augmented batch": ((32, 3, 224, 224), (224, 224), "rotated", "linear", "NCHW", False),
    "the same, cubic": ((8, 3, 224, 224), (224, 224), "rotated", "cubic", "NCHW", False),
    "digits": ((64, 1, 28, 28), (28, 28), "rotated", "linear", "NCHW", True),
    "features": ((4, 64, 96, 128), (96, 128), "flow", "linear", "NCHW", True),
    "features, channels-last": (
        (4, 64, 96, 128),
        (96, 128),
        "flow",
        "linear",
        "channels-last",
        False,
    ),
    "deformable attention": ((16, 32, 50, 76), (900, 4), "scattered", "linear", "NCHW", True),
    "a few points": ((2, 256, 100, 152), (196, 1), "scattered", "linear", "NCHW", False),
}


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("GridSample")
    for name, (*settings, has_backward) in SAMPLINGS.items():
        rows.add(f"GridSample, {name} {list(settings[0])}", grid_sample, *settings, False)
        if has_backward:
            rows.add(f"GridSampleBackward, {name}", grid_sample, *settings, True)
    rows.add("AffineGrid, 32 of 224x224", affine_grid, 32, 224, False)
    rows.add("AffineGridBackward, 32 of 224x224", affine_grid, 32, 224, True)
    rows.group = "DeformableConvolution"
    for shape, groups in (((2, 128, 50, 76), 1), ((2, 512, 13, 19), 1), ((1, 64, 64, 64), 8)):
        name = f"{list(shape)}, offset groups {groups}"
        rows.add(f"DeformableConvolution {name}", deformable, shape, groups, False)
        rows.add(f"DeformableConvolutionBackward {name}", deformable, shape, groups, True)
    return rows
