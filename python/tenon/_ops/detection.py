"""What detectors do with boxes."""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._typing import Array, ArrayLike, Ints, Outputs

__all__ = ["BoundedNms", "RoiPoolResult", "nms", "roi_pool", "roi_pool_backward"]


class BoundedNms(NamedTuple):
    index: Array
    count: Array


class RoiPoolResult(NamedTuple):
    dst: Array
    index: Array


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
