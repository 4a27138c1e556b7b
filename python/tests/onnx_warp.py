"""ONNX's operators that sample images, in terms of Tenon's."""

import tenon


def grid_sample(call, x, grid, mode="linear", padding_mode="zeros", align_corners=0):
    options = {"mode": mode, "padding": padding_mode, "align_corners": bool(align_corners)}
    return call(tenon.grid_sample, x, grid, **options)


def affine_grid(call, theta, size, align_corners=0):
    return call(tenon.affine_grid, theta, size=size[2:].tolist(), align_corners=bool(align_corners))


def deform_conv(call, x, w, offset, b=None, mask=None, *, strides=None, pads=None, **more):
    """The shapes give the window and both numbers of groups."""
    options = {"stride": strides, "padding": pads, "dilation": more.get("dilations")}
    return call(tenon.deformable_convolution, x, offset, w, mask, b, **options)


COUNTERPARTS = {"GridSample": grid_sample, "AffineGrid": affine_grid, "DeformConv": deform_conv}


def exclusion(case):
    return "volumes are not sampled" if case.outputs[0].ndim == 5 else None
