"""Convolutions, and their gradients."""

from typing import NamedTuple

from tenon import _core
from tenon._core import Handle
from tenon._hints import asking
from tenon._typing import (
    Array,
    ArrayLike,
    DType,
    Ints,
    Outputs,
)

__all__ = [
    "DeformableGradients",
    "FilterGradients",
    "convolution",
    "convolution_backward_data",
    "convolution_backward_filter",
    "deformable_convolution",
    "deformable_convolution_backward",
]


class FilterGradients(NamedTuple):
    grad_weight: Array
    grad_bias: Array | None


class DeformableGradients(NamedTuple):
    grad_src: Array | None
    grad_offset: Array | None
    grad_weight: Array | None
    grad_mask: Array | None
    grad_bias: Array | None


def convolution(
    src: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    addend: ArrayLike | None = None,
    *,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    groups: int = 1,
    relu: bool = False,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Slides `weight`, `[O, C / groups, ...]`, over `src`, `[N, C, ...]`, on one to three axes.

    `padding` is for both sides, or has all the values before and then all those after. `out=addend`
    works in place. `dtype` may be "float32" for 16-bit images.

    >>> convolution([[[1.0, 2.0, 3.0]]], [[[1.0, 10.0]]]).tolist()
    [[[21.0, 32.0]]]
    """
    parameters = stride, padding, dilation, groups, relu
    return _core.Convolution((src, weight, bias, addend), parameters, handle, out, dtype=dtype)


def convolution_backward_data(
    grad_dst: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    addend: ArrayLike | None = None,
    *,
    shape: Ints | None = None,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    groups: int = 1,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `convolution` for `src`, which is also the transposed convolution.

    `shape` is that of `src`. It defaults to that of `addend` or `out`, or else the smallest.

    >>> convolution_backward_data([[[1.0, 2.0]]], [[[1.0, 10.0]]], stride=2).tolist()
    [[[1.0, 10.0, 2.0, 20.0]]]
    """
    inputs, parameters = (grad_dst, weight, bias, addend), (stride, padding, dilation, groups)
    return _core.ConvolutionBackwardData(inputs, parameters, handle, out, dtype=dtype, shape=shape)


def convolution_backward_filter(
    grad_dst: ArrayLike,
    src: ArrayLike,
    *,
    weight_addend: ArrayLike | None = None,
    bias_addend: ArrayLike | None = None,
    shape: Ints | None = None,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    groups: int = 1,
    return_grad_bias: bool = True,
    parameter_dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> FilterGradients:
    """The gradients of `convolution` for `weight`, and for `bias`.

    `shape` is that of `weight`, and defaults to that in `out`. A gradient is added to its addend,
    which it may replace in place, and which then gives its shape and dtype. Without one,
    `grad_bias` can be turned off, and is then None.

    >>> grad, src = [[[1.0, 10.0]]], [[[1.0, 2.0, 3.0]]]
    >>> convolution_backward_filter(grad, src, shape=(1, 1, 2)).grad_weight.tolist()
    [[[21.0, 32.0]]]
    """
    if shape is None:
        shape = getattr(out[0] if isinstance(out, tuple) and out else out, "shape", None)
    return _core.ConvolutionBackwardFilter(
        (grad_dst, src, weight_addend, bias_addend),
        (stride, padding, dilation, groups),
        handle,
        out,
        FilterGradients,
        dtype=parameter_dtype,
        shape=shape,
        hints=asking(grad_bias=return_grad_bias),
    )


def deformable_convolution(
    src: ArrayLike,
    offset: ArrayLike,
    weight: ArrayLike,
    mask: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """A 2-D convolution whose taps are moved by `offset`, and multiplied by `mask`.

    Both have the pixels of the result. For each offset group and each tap, `offset` has two
    channels, y and then x, and `mask` has one. The shapes give the numbers of groups.

    >>> src, offset = [[[[1.0, 3.0]]]], [[[[0.0, 0.0]], [[0.5, -1.0]]]]
    >>> deformable_convolution(src, offset, [[[[10.0]]]]).tolist()
    [[[[20.0, 10.0]]]]
    """
    inputs = src, offset, weight, mask, bias
    return _core.DeformableConvolution(inputs, (stride, padding, dilation), handle, out)


def deformable_convolution_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    offset: ArrayLike,
    weight: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    return_grad_src: bool = True,
    return_grad_offset: bool = True,
    return_grad_weight: bool = True,
    return_grad_mask: bool = True,
    return_grad_bias: bool = True,
    handle: Handle | None = None,
    out: Outputs = None,
) -> DeformableGradients:
    """The gradients of `deformable_convolution` with the same parameters.

    One that is turned off is None, and so is `grad_mask` without `mask`.

    >>> src, offset = [[[[1.0, 3.0]]]], [[[[0.0, 0.0]], [[0.5, -1.0]]]]
    >>> grads = deformable_convolution_backward([[[[1.0, 1.0]]]], src, offset, [[[[10.0]]]])
    >>> grads.grad_src.tolist()
    [[[[15.0, 5.0]]]]
    """
    return _core.DeformableConvolutionBackward(
        (grad_dst, src, offset, weight, mask),
        (stride, padding, dilation),
        handle,
        out,
        DeformableGradients,
        hints=asking(
            grad_src=return_grad_src,
            grad_offset=return_grad_offset,
            grad_weight=return_grad_weight,
            grad_mask=return_grad_mask and mask is not None,
            grad_bias=return_grad_bias,
        ),
    )
