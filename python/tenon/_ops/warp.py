"""Reading images at the points of a grid."""

from typing import Literal, NamedTuple

from tenon import _core
from tenon._core import Handle
from tenon._hints import asking
from tenon._typing import Array, ArrayLike, DType, Ints, Outputs

__all__ = [
    "GridSampleGradients",
    "affine_grid",
    "affine_grid_backward",
    "grid_sample",
    "grid_sample_backward",
]


class GridSampleGradients(NamedTuple):
    grad_src: Array | None
    grad_grid: Array | None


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
