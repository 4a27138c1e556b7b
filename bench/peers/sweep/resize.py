"""Specs for resizing and RoiAlign."""

import math
from functools import partial
from typing import Any

import torch

import tenon
from peers.resize import interpolate, interpolate_backward, random_boxes, torchvision_roi_align
from peers.sweep.case import Case, Peer, spec
from peers.sweep.draw import Draw, Shape


def _image_of_any_rank(d: Draw) -> Shape:
    axes = d.one_of(1, 2, 2, 2, 2, 2, 3)
    if axes == 2:
        return d.image()
    sides = (d.one_of(100, 256, 1000),) if axes == 1 else (d.one_of(8, 12, 16, 32),) * 3
    return d.with_batch(d.one_of(4, 16, 32, 80), *sides)


@spec("Resize", "ResizeBackward", weight=2)
def resize(d: Draw) -> Case:
    large = _image_of_any_rank(d)
    factor = d.one_of(2, 2, 2, 4, 8, 1.5, 2.3)
    small = (*large[:2], *(math.ceil(side / factor) for side in large[2:]))
    src, dst = (large, small) if d.chance(0.25) else (small, large)
    is_planar = len(large) == 4
    options: dict[str, Any] = {
        "mode": d.one_of("linear", "linear", "cubic" if is_planar else "linear")
    }
    if factor in (2, 4) and d.chance(0.4):  # At other factors PyTorch may pick other pixels.
        options["mode"] = d.one_of("nearest", "nearest", "nearest_exact")
        large = (*small[:2], *(side * int(factor) for side in small[2:]))
        src, dst = (small, large) if src == small else (large, small)
    elif is_planar and src == large and d.chance(0.6):
        options["antialias"] = True
    else:
        options["align_corners"] = d.chance(0.3)
    dtype = d.float_dtype()
    if "antialias" in options:  # PyTorch has it for no 16-bit float on a CPU.
        dtype = torch.promote_types(dtype, torch.float32)
    if d.is_backward:
        options["shape"] = src
        peer = partial(interpolate_backward, **options)
        return Case(tenon.resize_backward, [d.images(dtype, dst)], options, peer)
    options["size"] = dst[2:]
    return Case(tenon.resize, [d.images(dtype, src)], options, partial(interpolate, **options))


@spec("RoiAlign", "RoiAlignBackward")
def roi_align(d: Draw) -> Case:
    d.at_most(4_000_000)
    side, bins = d.one_of(14, 25, 38, 50, 100), d.one_of(7, 7, 14)
    shape = (d.one_of(1, 2, 4), d.one_of(1, 32, 64, 256), side, side * d.one_of(2, 3) // 2)
    count = min(d.with_batch(shape[1], bins, bins)[0], 2000)
    dtype = d.float_dtype()
    boxes = random_boxes(shape, count, d.size).to(torch.promote_types(dtype, torch.float32))
    options: dict[str, Any] = {
        "output_size": bins,
        "sampling_ratio": d.one_of(2, 2, -1),
        "aligned": d.chance(0.5),
    }
    if d.is_backward:
        options["shape"] = shape
    x = d.images(dtype, (count, shape[1], bins, bins) if d.is_backward else shape)
    function = tenon.roi_align_backward if d.is_backward else tenon.roi_align
    peer = Peer("torchvision", partial(torchvision_roi_align, **options))
    return Case(function, [x, boxes], options, peer)
