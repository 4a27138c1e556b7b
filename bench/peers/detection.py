"""What detectors do with boxes, beside torchvision."""

from functools import partial
from typing import Any

import torch

import tenon
from peers.data import Shape, shape_text
from peers.machine import Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import LAYOUTS, bytes_in, randn, tensor_job, views


def torchvision_ops() -> Any:
    """Importing the package registers its operators."""
    import torchvision  # noqa: F401

    return torch.ops.torchvision


def proposals(count: int, objects: int, side: int, seed: int = 0) -> Any:
    """Boxes with whole corners, which cluster around some objects in a square image."""
    generator = torch.Generator().manual_seed(seed)
    centres = torch.rand(objects, 2, generator=generator) * side
    sizes = side / 2 * 0.08 ** torch.rand(objects, 2, generator=generator)
    owners = torch.randint(objects, (count,), generator=generator)
    noise = torch.randn(count, 4, generator=generator) * 0.12 + torch.tensor([-1, -1, 1, 1]) / 2
    return (centres[owners].tile(2) + sizes[owners].tile(2) * noise).clamp(0, side).round()


def regions(count: int, samples: int, side: int, seed: int = 0) -> Any:
    """Proposals with their batch indices."""
    indices = torch.arange(count) * samples // count
    return torch.cat([indices[:, None], proposals(count, count // 8 + 1, side, seed)], 1)


def nms(m: Machine, count: int, objects: int, classes: int, threshold: float) -> Job:
    from torchvision import ops

    order = torch.randperm(count, generator=torch.Generator().manual_seed(1))
    tensors = [proposals(count, objects, 800), order / count]
    tensors += [torch.arange(count) % classes] if classes > 1 else []
    tensors = [m.tensor(m.xp.asarray(x.numpy())) for x in tensors]
    call = partial(tenon.nms, *views(m, tensors), iou_threshold=threshold, handle=m.handle)
    out = call(capacity=len(call()))
    job = Job(bytes_in(tensors), lambda: call(capacity=len(out.index), out=out).index, call)
    job.add(
        "torchvision", partial(ops.batched_nms if classes > 1 else ops.nms, *tensors, threshold)
    )
    return job


def roi_pool(m: Machine, name: str, shape: Shape, count: int, layout: str) -> Job:
    ops = torchvision_ops()
    x = randn(m, shape, layout=layout)
    boxes = regions(count * m.scale, shape[0], 16 * shape[2]).to(x.device)
    if name == "RoiPool":
        options = {"output_size": 7, "spatial_scale": 1 / 16, "return_index": True}
        job, _ = tensor_job(m, tenon.roi_pool, x, boxes, **options)
        job.add("torchvision", partial(ops.roi_pool, x, boxes, 1 / 16, 7, 7))
        return job
    y, index = ops.roi_pool(x, boxes, 1 / 16, 7, 7)
    grad = randn(m, y.shape, layout=layout)
    backward = partial(tenon.roi_pool_backward, shape=shape)
    own_index = torch.empty_like(grad, dtype=index.dtype).copy_(index)
    job, _ = tensor_job(m, backward, grad, boxes, own_index, first_like=x)
    job.add(
        "torchvision", partial(ops._roi_pool_backward, grad, boxes, index, 1 / 16, 7, 7, *shape)
    )
    return job


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Detection")
    for count, objects, classes, threshold in (
        (300, 10, 1, 0.5),
        (2000, 100, 1, 0.7),
        (12000, 300, 1, 0.7),
        (4700, 200, 5, 0.7),
        (5000, 30, 80, 0.5),
    ):
        title = f"Nms of {count} boxes" + (f" in {classes} classes" if classes > 1 else "")
        rows.add(title, nms, count, objects, classes, threshold)
    for shape, count, layouts in (
        ((2, 256, 50, 50), 256, LAYOUTS),
        ((1, 512, 38, 38), 16, LAYOUTS[:1]),
    ):
        for name in ("RoiPool", "RoiPoolBackward"):
            for layout in layouts:
                title = f"{name} {shape_text(shape)} {layout}, {count} boxes"
                rows.add(title, roi_pool, name, shape, count, layout)
    return rows
