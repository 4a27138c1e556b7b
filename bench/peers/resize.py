"""Resizing and RoiAlign, beside PyTorch, torchvision and ONNX Runtime."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import tenon
from peers.data import Shape, scaled, shape_text
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import onnx_runtime
from peers.tensors import add_pytorch, aten, randn, tensor_job


def interpolate(x: Any, mode: str, size: Shape, **options: Any) -> Any:
    """PyTorch's spelling of `tenon.resize`."""
    prefix = "" if "nearest" in mode else ("", "bi", "tri")[x.ndim - 3]
    return functional.interpolate(x, size, mode=prefix + mode.replace("_", "-"), **options)


def interpolate_backward(
    grad: Any, shape: Shape, mode: str, align_corners: bool = False, antialias: bool = False
) -> Any:
    """And of `tenon.resize_backward`."""
    axes = grad.ndim - 2
    if "nearest" in mode:
        name = f"{'_' * (mode != 'nearest')}upsample_{mode}{axes}d_backward"
        return getattr(aten, name)(grad, grad.shape[2:], shape)
    name = f"upsample_{('', 'bi', 'tri')[axes - 1]}{mode}{axes}d"
    name = f"_{name}_aa_backward" if antialias else f"{name}_backward"
    return getattr(aten, name)(grad, grad.shape[2:], shape, align_corners)


def random_boxes(shape: Shape, count: int, seed: int = 0) -> Any:
    """Proposals in the pixels of a feature map, by image. A pyramid gives each box to the level on
    which its sides are about 10 to 30 pixels."""
    rng = np.random.default_rng(seed)
    extents = np.array(shape[:1:-1])
    sides = np.minimum(rng.uniform(6, 32, (count, 2)), extents)
    starts = rng.random((count, 2)) * (extents - sides)
    samples = np.arange(count) * shape[0] // count
    return torch.tensor(np.column_stack([samples, starts, starts + sides]), dtype=torch.float32)


def torchvision_roi_align(
    x: Any, boxes: Any, output_size: int, sampling_ratio: int, aligned: bool, shape: Shape = ()
) -> Any:
    """With `shape`, it is the gradient. 16-bit floats are widened, as under autocast."""
    import torchvision  # noqa: F401

    wide = x.to(boxes.dtype)
    grid = 1.0, output_size, output_size
    ops = torch.ops.torchvision
    run = ops._roi_align_backward if shape else ops.roi_align
    return run(wide, boxes, *grid, *shape, sampling_ratio, aligned).to(x.dtype)


def _add_onnx_runtime(m: Cpu, job: Job, x: Any, out: Any, mode: str, antialias: bool) -> None:
    """It takes channels-last as an image whose middle axes are resized."""
    order = list(range(x.ndim)) if x.is_contiguous() else [0, *range(2, x.ndim), 1]
    src, dst = x.permute(order).numpy(), out.permute(order).numpy()
    attributes: dict[str, Any] = {"mode": mode}
    if mode == "nearest":
        attributes |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if antialias:
        attributes |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    scales = np.divide(dst.shape, src.shape).astype(np.float32)
    # It rounds the new extents down.
    scales = np.where(scales * src.shape < dst.shape, np.nextafter(scales, np.inf), scales)
    inputs = [src, np.zeros(0, np.float32), scales]
    run = onnx_runtime(m.threads, "Resize", inputs, dst, **attributes)
    job.add("ONNX Runtime", lambda: (run(), out)[1])


def resize(m: Machine, shape: Shape, size: Shape, mode: str, dtype: str, layout: str) -> Job:
    antialias = size[0] < shape[2]
    options: dict[str, Any] = {"mode": mode, "size": size, "antialias": antialias}
    x = randn(m, scaled(m, shape), "float32" if dtype == "uint8" else dtype, layout)
    if dtype == "uint8":
        x = (x * 30 + 128).clamp(0, 255).byte()
    job, (out,) = tensor_job(m, tenon.resize, x, **options)
    if dtype == "uint8":
        job.tolerance = 0.01  # The peers round after each axis.
    if isinstance(m, Cpu) and dtype != "bfloat16":
        _add_onnx_runtime(m, job, x, out, mode, antialias)
    return add_pytorch(m, job, partial(interpolate, **options), x)


def resize_backward(
    m: Machine, shape: Shape, size: Shape, mode: str, dtype: str, layout: str
) -> Job:
    shape = scaled(m, shape)
    grad = randn(m, (*shape[:2], *size), dtype, layout)
    job, _ = tensor_job(m, tenon.resize_backward, grad, shape=shape, mode=mode)
    return add_pytorch(m, job, partial(interpolate_backward, shape=shape, mode=mode), grad)


def roi_align(m: Machine, shape: Shape, count: int, bins: int, ratio: int, layout: str) -> Job:
    x = randn(m, shape, layout=layout)
    boxes = random_boxes(shape, count).to(x.device)
    options: dict[str, Any] = {"output_size": bins, "sampling_ratio": ratio, "aligned": True}
    like = x.new_empty(count, shape[1], bins, bins)
    job, (out,) = tensor_job(m, tenon.roi_align, x, boxes, first_like=like, **options)
    job.add("torchvision", partial(torchvision_roi_align, x, boxes, **options))
    if isinstance(m, Cpu) and layout == "NCHW":
        inputs = [x.numpy(), boxes[:, 1:].contiguous().numpy(), boxes[:, 0].long().numpy()]
        grid = {"output_height": bins, "output_width": bins, "sampling_ratio": max(ratio, 0)}
        job.add("ONNX Runtime", onnx_runtime(m.threads, "RoiAlign", inputs, out.numpy(), **grid))
    return job


def roi_align_backward(
    m: Machine, shape: Shape, count: int, bins: int, ratio: int, layout: str
) -> Job:
    grad = randn(m, (count, shape[1], bins, bins))
    boxes = random_boxes(shape, count).to(grad.device)
    options: dict[str, Any] = {
        "output_size": bins,
        "sampling_ratio": ratio,
        "aligned": True,
        "shape": shape,
    }
    like = randn(m, shape, layout=layout)
    job, _ = tensor_job(m, tenon.roi_align_backward, grad, boxes, first_like=like, **options)
    job.add("torchvision", partial(torchvision_roi_align, grad, boxes, **options))
    return job


# What it is for, the image, its new size, the mode, the dtype and the layout. Those that shrink are
# antialiased, and have no gradient.
RESIZES = [
    ("pyramid", (2, 256, 50, 76), (100, 152), "nearest", "float32", "NCHW"),
    ("diffusion", (4, 640, 32, 32), (64, 64), "nearest", "bfloat16", "channels-last"),
    ("U-Net", (8, 64, 64, 64), (128, 128), "linear", "float32", "NCHW"),
    ("U-Net", (8, 64, 64, 64), (128, 128), "linear", "float32", "channels-last"),
    ("logits", (2, 21, 65, 65), (513, 513), "linear", "float32", "NCHW"),
    ("volume", (1, 16, 32, 32, 32), (64, 64, 64), "linear", "float32", "NCHW"),
    ("positions", (1, 768, 14, 14), (37, 37), "cubic", "float32", "NCHW"),
    ("photos", (4, 3, 720, 1280), (224, 224), "cubic", "float32", "NCHW"),
    ("photo", (1, 3, 1080, 1920), (256, 455), "linear", "uint8", "channels-last"),
]

# The feature map, the boxes, the bins on a side, the sampling ratio and the layout.
REGIONS = [
    ((2, 256, 200, 304), 512, 7, 2, "NCHW"),
    ((2, 256, 100, 152), 512, 7, 2, "channels-last"),
    ((1, 512, 38, 50), 64, 14, -1, "NCHW"),
]


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Resizing")
    for use, shape, size, mode, dtype, layout in RESIZES:
        name = f"{mode} {dtype} {shape_text(shape)} to {shape_text(size)} {layout} ({use})"
        rows.add(f"Resize {name}", resize, shape, size, mode, dtype, layout)
        if size[0] > shape[2]:
            rows.add(f"ResizeBackward {name}", resize_backward, shape, size, mode, dtype, layout)
    rows.group = "Regions"
    for shape, count, bins, ratio, layout in REGIONS:
        name = f"{shape_text(shape)} {layout}, {count} boxes of {bins}x{bins}"
        rows.add(f"RoiAlign {name}", roi_align, shape, count, bins, ratio, layout)
        rows.add(f"RoiAlignBackward {name}", roi_align_backward, shape, count, bins, ratio, layout)
    return rows
