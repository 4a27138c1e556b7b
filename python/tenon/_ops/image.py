"""Resizing images, reading them at the points of a grid, and what detectors do with boxes."""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._hints import asking
from tenon._typing import Array, ArrayLike, DType, Ints, Outputs

__all__ = [
    "BoundedNms",
    "GridSampleGradients",
    "RoiPoolResult",
    "affine_grid",
    "affine_grid_backward",
    "grid_sample",
    "grid_sample_backward",
    "nms",
    "resize",
    "resize_backward",
    "roi_align",
    "roi_align_backward",
    "roi_pool",
    "roi_pool_backward",
]


class GridSampleGradients(NamedTuple):
    grad_src: Array | None
    grad_grid: Array | None


class BoundedNms(NamedTuple):
    index: Array
    count: Array


class RoiPoolResult(NamedTuple):
    dst: Array
    index: Array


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


def grid_sample(
    src: ArrayLike,
    grid: ArrayLike,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "linear",
    padding: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Interpolates `src`, `[N, C, H, W]`, at the points of `grid`, `[N, rows, columns, 2]`.

    A point is x and then y, each from -1 to 1. Those are the outer edges of the image, or with
    `align_corners` the centres of its outermost pixels. `grid` may be float32 beside 16-bit images.

    >>> grid_sample([[[[1.0, 3.0]]]], [[[[0.0, 0.0], [1.0, 0.0]]]]).tolist()
    [[[[2.0, 1.5]]]]
    """
    return _core.GridSample((src, grid), (mode, padding, align_corners), handle, out)


def grid_sample_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    grid: ArrayLike,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "linear",
    padding: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
    return_grad_src: bool = True,
    return_grad_grid: bool = True,
    handle: Handle | None = None,
    out: Outputs = None,
) -> GridSampleGradients:
    """The gradients of `grid_sample` with the same parameters. One that is turned off is None.

    >>> grid_sample_backward([[[[10.0]]]], [[[[1.0, 3.0]]]], [[[[0.0, 0.0]]]]).grad_src.tolist()
    [[[[5.0, 5.0]]]]
    """
    inputs, parameters = (grad_dst, src, grid), (mode, padding, align_corners)
    hints = asking(grad_src=return_grad_src, grad_grid=return_grad_grid)
    return _core.GridSampleBackward(
        inputs, parameters, handle, out, GridSampleGradients, hints=hints
    )


def affine_grid(
    theta: ArrayLike,
    *,
    size: Ints,
    align_corners: bool = False,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The grid with which `grid_sample` warps images by the matrices `theta`, `[N, 2, 3]`.

    `size` is its rows and its columns. `dtype` may be "float32" for a 16-bit `theta`.

    >>> affine_grid([[[1.0, 0.0, 0.25], [0.0, 1.0, 0.0]]], size=(1, 2)).tolist()
    [[[[-0.25, 0.0], [0.75, 0.0]]]]
    """
    return _core.AffineGrid((theta,), (size, align_corners), handle, out, dtype=dtype)


def affine_grid_backward(
    grad_grid: ArrayLike,
    *,
    align_corners: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `affine_grid` for `theta`.

    >>> affine_grid_backward([[[[1.0, 0.0], [3.0, 0.0]]]])[0, 0].tolist()
    [1.0, 0.0, 4.0]
    """
    return _core.AffineGridBackward((grad_grid,), (align_corners,), handle, out)


@overload
def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None = ...,
    *,
    iou_threshold: float = ...,
    capacity: None = None,
    handle: Handle | None = ...,
) -> Array: ...


@overload
def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None = ...,
    *,
    iou_threshold: float = ...,
    capacity: int,
    fill_value: int = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> BoundedNms: ...


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None = None,
    *,
    iou_threshold: float = 0.5,
    capacity: int | None = None,
    fill_value: int = -1,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """The positions of the boxes that non-maximum suppression keeps, by falling score.

    `boxes` has rows (x1, y1, x2, y2). A box is dropped if its intersection over union with a better
    one that is kept, and of the same class if there are `classes`, is above `iou_threshold`.

    A `capacity` fixes the length of the result, which `fill_value` pads, and adds the true `count`.
    That form never waits for the GPU.

    >>> nms([[0.0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 6, 6]], [0.7, 0.9, 0.8]).tolist()
    [1, 2]
    """
    returns = None if capacity is None else BoundedNms
    parameters = iou_threshold, capacity, fill_value
    return _core.Nms((boxes, scores, classes), parameters, handle, out, returns)


@overload
def roi_pool(
    src: ArrayLike,
    boxes: ArrayLike,
    *,
    output_size: Ints = ...,
    spatial_scale: float = ...,
    return_index: Literal[False] = False,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def roi_pool(
    src: ArrayLike,
    boxes: ArrayLike,
    *,
    output_size: Ints = ...,
    spatial_scale: float = ...,
    return_index: Literal[True],
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> RoiPoolResult: ...


def roi_pool(
    src: ArrayLike,
    boxes: ArrayLike,
    *,
    output_size: Ints = 1,
    spatial_scale: float = 1.0,
    return_index: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """The maximum of `src`, which is [N, C, H, W], in each bin of each box, as in torchvision.

    `boxes` has rows (batch index, x1, y1, x2, y2), whose corners `spatial_scale` turns into pixels.
    Each is cut into `output_size` bins. `return_index=True` adds where in its plane each maximum
    lies, as int32, for `roi_pool_backward`. A bin outside the image gives 0 at index -1.

    >>> roi_pool([[[[1.0, 5.0, 2.0, 3.0]]]], [[0.0, 0, 0, 3, 0]], output_size=(1, 2)).tolist()
    [[[[5.0, 3.0]]]]
    """
    returns = RoiPoolResult if return_index else None
    return _core.RoiPool((src, boxes), (output_size, spatial_scale), handle, out, returns)


def roi_pool_backward(
    grad_dst: ArrayLike,
    boxes: ArrayLike,
    index: ArrayLike,
    *,
    shape: Ints | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `roi_pool`, from its boxes and its `index`.

    `shape` is that of its `src`, and defaults to that of `out`.

    >>> src, boxes = [[[[1.0, 5.0, 2.0]]]], [[0.0, 0, 0, 2, 0]]
    >>> index = roi_pool(src, boxes, return_index=True).index
    >>> roi_pool_backward([[[[10.0]]]], boxes, index, shape=(1, 1, 1, 3)).tolist()
    [[[[0.0, 10.0, 0.0]]]]
    """
    if shape is None and out is None:
        raise LayoutError("RoiPoolBackward: shape or out must give the shape of grad_src")
    return _core.RoiPoolBackward((grad_dst, boxes, index), (), handle, out, shape=shape)
