"""ONNX's Pad, Col2Im and NonMaxSuppression in terms of Tenon's operators."""

import numpy as np

import tenon

MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def pad(call, x, pads, value=None, axes=None, mode="constant"):
    amounts = np.zeros((2, x.ndim), int)
    amounts[:, slice(None) if axes is None else axes] = pads.reshape(2, -1)
    before, after = amounts.tolist()
    value = 0 if value is None else value.item()
    return call(tenon.pad, x, before=before, after=after, mode=MODES[mode], value=value)


def col2im(call, x, image, block, dilations=None, pads=None, strides=None):
    geometry = {"stride": strides, "padding": pads, "dilation": dilations}
    return call(tenon.fold, x, output_size=image.tolist(), window=block.tolist(), **geometry)


def non_max_suppression(call, boxes, scores, most, iou_threshold, least, center_point_box=0):
    """ONNX's corners come in either order, and each of its boxes has a score in every class."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    boxes = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
    selected = []
    for sample, label in np.ndindex(scores.shape[:2]):
        own = scores[sample, label]
        kept = call(tenon.nms, boxes[sample], own, iou_threshold=iou_threshold.item())
        selected += [(sample, label, box) for box in kept[: most.item()] if own[box] > least]
    return np.array(selected)


COUNTERPARTS = {"Col2Im": col2im, "NonMaxSuppression": non_max_suppression, "Pad": pad}


def exclusion(case):
    return None
