"""Resizing images and boxes within them, and the gradients of that."""

from typing import Literal

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._typing import Array, ArrayLike, Ints

__all__ = ["resize", "resize_backward", "roi_align", "roi_align_backward"]


def resize(
    src: ArrayLike,
    *,
    mode: Literal["nearest", "nearest_exact", "linear", "cubic"] = "nearest",
    size: Ints | None = None,
    scale: float | None = None,
    align_corners: bool = False,
    antialias: bool = False,
    scale_depth: float | None = None,
    scale_height: float | None = None,
    scale_width: float | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`src` with other spatial extents: [N, C] and one to three spatial axes, of floats or uint8.

    Give either `size`, with a value for every spatial axis or one for them all, or a scale. The
    last three axes may have scales of their own, and `scale` is for the others. The modes and the
    options are those of PyTorch's `interpolate`.

    >>> resize([[[0.0, 4.0]]], mode="linear", scale=2).tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    parameters = mode, size, scale, align_corners, antialias, scale_depth, scale_height, scale_width
    return _core.Resize((src,), parameters, handle, out)


def resize_backward(
    grad_dst: ArrayLike,
    *,
    shape: Ints | None = None,
    mode: Literal["nearest", "nearest_exact", "linear", "cubic"] = "nearest",
    size: Ints | None = None,
    scale: float | None = None,
    align_corners: bool = False,
    antialias: bool = False,
    scale_depth: float | None = None,
    scale_height: float | None = None,
    scale_width: float | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `resize` with the same parameters, of which `size` may be left out.

    `shape` is that of its `src`, and defaults to that of `out`.

    >>> resize_backward([[[1.0, 4.0, 8.0, 2.0]]], shape=(1, 1, 2), mode="linear").tolist()
    [[[6.0, 9.0]]]
    """
    if shape is None and out is None:
        raise LayoutError("ResizeBackward: shape or out must give the shape of grad_src")
    parameters = mode, size, scale, align_corners, antialias, scale_depth, scale_height, scale_width
    return _core.ResizeBackward((grad_dst,), parameters, handle, out, shape=shape)


def roi_align(
    src: ArrayLike,
    boxes: ArrayLike,
    *,
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Cuts each box of `src` [N, C, H, W] into bins, and averages bilinear samples in each.

    `boxes` is [K, 5], with rows (batch index, x1, y1, x2, y2), and may be float32 beside 16-bit
    data. The result is [K, C, *output_size]. The options are those of torchvision. A box with a
    NaN or infinite corner gives zeros.

    >>> ramp = [[[[0.0, 1.0, 2.0, 3.0]]]]
    >>> roi_align(ramp, [[0.0, 0.0, 0.0, 4.0, 1.0]], output_size=(1, 2), aligned=True).tolist()
    [[[[0.5, 2.5]]]]
    """
    parameters = output_size, spatial_scale, sampling_ratio, aligned
    return _core.RoiAlign((src, boxes), parameters, handle, out)


def roi_align_backward(
    grad_dst: ArrayLike,
    boxes: ArrayLike,
    *,
    shape: Ints | None = None,
    output_size: Ints | None = None,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `roi_align` with the same parameters, of which `output_size` may be left out.

    `shape` is that of its `src`, and defaults to that of `out`.

    >>> box = [[0.0, 0.0, 0.0, 2.0, 1.0]]
    >>> roi_align_backward([[[[8.0]]]], box, shape=(1, 1, 1, 3), aligned=True).tolist()
    [[[[4.0, 4.0, 0.0]]]]
    """
    if shape is None and out is None:
        raise LayoutError("RoiAlignBackward: shape or out must give the shape of grad_src")
    parameters = output_size, spatial_scale, sampling_ratio, aligned
    return _core.RoiAlignBackward((grad_dst, boxes), parameters, handle, out, shape=shape)
