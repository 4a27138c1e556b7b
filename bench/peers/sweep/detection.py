"""Specs of the operators on boxes."""

from typing import Any

import torch

import tenon
from peers.detection import proposals, regions, torchvision_ops
from peers.sweep.case import Case, Peer, spec
from peers.sweep.draw import Draw


@spec("Nms")
def nms(d: Draw) -> Case:
    from torchvision import ops

    count = d.between(30, min(d.size // 8, 10_000))
    objects = d.between(3, count // 4)
    inputs = [proposals(count, objects, 800, d.size), d.distinct(count, count) / count]
    inputs += [d.integers(d.one_of(5, 20, 80), (count,))] if d.chance(0.5) else []
    # A ratio of whole areas that equals one of these is not above it, in f32 as in f64.
    threshold = d.one_of(0.45, 0.5, 0.7)
    function = ops.nms if len(inputs) == 2 else ops.batched_nms
    peer = Peer("torchvision", lambda *given: function(*given, threshold))
    return Case(tenon.nms, inputs, {"iou_threshold": threshold}, peer, note=f"{objects} objects")


@spec("RoiPool", "RoiPoolBackward")
def roi_pool(d: Draw) -> Case:
    ops = torchvision_ops()
    x = d.at_most(4_000_000).images(d.float_dtype())
    side = d.one_of(2, 6, 7, 7, 14)
    count = min(d.between(4, 1000), 4 * d.size // (x.shape[1] * side * side) + 1)
    # The edges of the bins depend on the dtype, so torchvision too works in this one.
    wide = torch.promote_types(x.dtype, torch.float32)
    boxes = regions(count, len(x), 16 * x.shape[2], d.size).to(wide)

    def forward(v: Any, where: Any) -> Any:
        y, index = ops.roi_pool(v.to(wide), where.to(wide), 1 / 16, side, side)
        return y.to(v.dtype), index

    if not d.is_backward:
        options = {"output_size": side, "spatial_scale": 1 / 16, "return_index": True}
        return Case(tenon.roi_pool, [x, boxes], options, Peer("torchvision", forward))

    def backward(grad: Any, where: Any, index: Any) -> Any:
        arguments = grad.to(where.dtype), where, index, 1 / 16, side, side, *x.shape
        return ops._roi_pool_backward(*arguments).to(grad.dtype)

    grad = d.images(x.dtype, (count, x.shape[1], side, side))
    index = torch.empty_like(grad, dtype=torch.int32).copy_(forward(x, boxes)[1])
    peer = Peer("torchvision", backward, lambda g, where, at: (g, where, at.contiguous()))
    return Case(tenon.roi_pool_backward, [grad, boxes, index], {"shape": tuple(x.shape)}, peer)
