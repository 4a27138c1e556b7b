"""ONNX's Resize, Upsample and RoiAlign in terms of Tenon's.

Tenon's Resize places its pixels as PyTorch does. ONNX has other ways too, and for those the places
go to GridSample.
"""

import numpy as np

import tenon


def _extents_and_scales(x, scales, sizes, axes, policy):
    """For the last two axes, which are the only ones that the tests resize."""
    extents = np.array(x.shape, float)
    factors = np.ones(x.ndim)
    if sizes is None:
        factors[axes] = scales
        return np.floor(extents * factors).astype(int)[2:], factors[2:]
    factors[axes] = sizes / extents[axes]
    if policy != "stretch":
        factors[axes] = min(factors[axes]) if policy == "not_larger" else max(factors[axes])
    return np.floor(extents * factors + 0.5).astype(int)[2:], factors[2:]


def _places(transformation, extent, size, scale, start, end):
    i = np.arange(size)
    half_pixel = (i + 0.5) / scale - 0.5
    corners = i * (extent - 1) / max(size - 1, 1)
    return {
        "half_pixel": half_pixel,
        "half_pixel_symmetric": half_pixel + (extent - size / scale) / 2,
        "pytorch_half_pixel": half_pixel * (size > 1),
        "align_corners": corners,
        "asymmetric": i / scale,
        "tf_crop_and_resize": start * (extent - 1) + (end - start) * corners,
    }[transformation]


def _sampled(call, x, places, mode, rounding, outside):
    if mode == "nearest":
        rounded = {"floor": np.floor, "ceil": np.ceil}.get(rounding, lambda p: np.floor(p + 0.5))
        places = [rounded(np.round(each, 9)) for each in places]
    rows, columns = ((2 * p + 1) / n - 1 for p, n in zip(places, x.shape[2:], strict=True))
    grid = np.stack(np.meshgrid(columns, rows), -1)[None].astype(x.dtype)
    y = call(tenon.grid_sample, x, grid, mode=mode, padding="border")
    if outside is not None:
        rows, columns = ((p < 0) | (p > n - 1) for p, n in zip(places, x.shape[2:], strict=True))
        y[..., rows[:, None] | columns] = outside
    return y


def _smoothed(call, x, scale):
    """ONNX repeats the edges under the wide filter. So this adds a margin to the image, of a size
    that becomes a whole number of pixels."""
    margin = next(n for n in range(1, 99) if abs(n * scale - round(n * scale)) < 1e-5)
    padded = np.pad(x, [(0, 0), (0, 0), (margin, margin), (margin, margin)], "edge")
    y = call(tenon.resize, padded, mode="linear", scale=scale, antialias=True)
    kept = slice(round(margin * scale), -round(margin * scale))
    return y[..., kept, kept]


def resize(call, x, roi=None, scales=None, sizes=None, *, mode="nearest", axes=None, **more):
    axes = list(axes or range(x.ndim))
    policy = more.get("keep_aspect_ratio_policy", "stretch")
    size, factors = _extents_and_scales(x, scales, sizes, axes, policy)
    transformation = more.get("coordinate_transformation_mode", "half_pixel")
    is_whole = np.allclose(size, x.shape[2:] * factors)
    target = {"size": size.tolist()}
    if sizes is None and not is_whole:
        target = {"scale_height": factors[0], "scale_width": factors[1]}

    if more.get("antialias"):
        return _smoothed(call, x, factors[0])
    if transformation == "half_pixel" and mode != "nearest":
        # Where an image grows, `antialias` only selects this other cubic.
        antialias = bool(more.get("exclude_outside"))
        return call(tenon.resize, x, mode=mode, antialias=antialias, **target)
    if transformation == "half_pixel" and "nearest_mode" not in more:
        # ONNX sends a tie down and Tenon up, which is the same on a mirrored image.
        mirror = (..., *[slice(None, None, -1 if "size" in target else 1)] * 2)
        return call(tenon.resize, x[mirror], mode="nearest_exact", **target)[mirror]
    if transformation == "align_corners" and mode != "nearest":
        return call(tenon.resize, x, mode=mode, align_corners=True, **target)

    window = np.array([np.zeros(x.ndim), np.ones(x.ndim)])
    if roi is not None:
        window[:, axes] = roi.reshape(2, -1)
    each_axis = zip(x.shape[2:], size, factors, *window[:, 2:], strict=True)
    places = [_places(transformation, *axis) for axis in each_axis]
    return _sampled(
        call, x, places, mode, more.get("nearest_mode"), more.get("extrapolation_value")
    )


def upsample(call, x, scales, mode="nearest"):
    return call(tenon.resize, x, mode=mode, scale_height=scales[2], scale_width=scales[3])


def roi_align(call, x, rois, batch_indices, *, output_height, output_width, **more):
    return call(
        tenon.roi_align,
        x,
        np.column_stack([batch_indices.astype(rois.dtype), rois]),
        output_size=(output_height, output_width),
        spatial_scale=more["spatial_scale"],
        sampling_ratio=more["sampling_ratio"],
        aligned=more["coordinate_transformation_mode"] == "half_pixel",
    )


COUNTERPARTS = {"Resize": resize, "Upsample": upsample, "RoiAlign": roi_align}


def exclusion(case):
    mode = case.attributes.get("mode")
    if mode == "max":
        return "RoiAlign only averages"
    if mode == "cubic" and case.attributes.get("antialias"):
        return "with antialias, the cubic's coefficient is -0.5"
    if case.attributes.get("exclude_outside") and case.outputs[0].size < case.inputs[0].size:
        return "where an image shrinks, pixels outside are left out only with antialias"
    return None
