"""Convolutions, and their gradients."""

from typing import NamedTuple

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    DType,
    Ints,
    Outputs,
)

__all__ = [
    "FilterGradients",
    "convolution",
    "convolution_backward_data",
    "convolution_backward_filter",
]


class FilterGradients(NamedTuple):
    grad_weight: Array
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
        hints={"grad_bias": None if return_grad_bias else False},
    )
