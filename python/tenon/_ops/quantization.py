"""Quantization to 8 bits, and its imitation in floats for training.

A float x stands for the level `clamp(round(x / scale) + zero_point)`, with ties to even. The shape
of `scale` says which elements share one: a scalar serves all, and a vector has one for each place
along `axis`. With `block_size`, it has the shape of `src`, but one position on `axis` for each
block. `zero_point` has the shape of `scale`.
"""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._hints import asking
from tenon._typing import Array, ArrayLike, DType, Outputs

__all__ = [
    "FakeQuantized",
    "QuantizationGradients",
    "dequantize",
    "fake_quantize",
    "fake_quantize_backward",
    "quantize",
]


class FakeQuantized(NamedTuple):
    dst: Array
    in_range: Array


class QuantizationGradients(NamedTuple):
    grad_src: Array
    grad_scale: Array | None
    grad_zero_point: Array | None


def quantize(
    src: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`round(src / scale) + zero_point`, saturated to int8 or uint8. NaN gives the zero point.

    `scale` is a scalar, or has a value for each position or for each block along `axis`. `dtype`
    defaults to int8 for a zero point of int8, and otherwise to uint8.

    >>> quantize([1.0, 3.0, 5.0, -1.0, -5.0], 2.0, 3).tolist()
    [3, 5, 5, 3, 1]
    """
    return _core.Quantize((src, scale, zero_point), (axis, block_size), handle, out, dtype=dtype)


def dequantize(
    src: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`(src - zero_point) * scale`, which undoes `quantize`. `dtype` defaults to that of `scale`.

    >>> dequantize(quantize([1.0, 2.2], 0.5), 0.5).tolist()
    [1.0, 2.0]
    """
    return _core.Dequantize((src, scale, zero_point), (axis, block_size), handle, out, dtype=dtype)


@overload
def fake_quantize(
    src: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = ...,
    *,
    axis: int = ...,
    block_size: int = ...,
    lowest: int = ...,
    highest: int = ...,
    by_reciprocal: bool = ...,
    return_in_range: Literal[False] = False,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def fake_quantize(
    src: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = ...,
    *,
    axis: int = ...,
    block_size: int = ...,
    lowest: int = ...,
    highest: int = ...,
    by_reciprocal: bool = ...,
    return_in_range: Literal[True],
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> FakeQuantized: ...


def fake_quantize(
    src: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    lowest: int = -128,
    highest: int = 127,
    by_reciprocal: bool = False,
    return_in_range: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """`quantize` to the levels from `lowest` to `highest`, and then `dequantize`. NaN stays NaN.

    `zero_point` may be a float, which is rounded. `by_reciprocal` multiplies by `1 / scale`, as
    PyTorch does. `return_in_range` also gives whether each level needed no clamping. `out=src`
    works in place.

    >>> fake_quantize([0.3, 1.25, 9.0], 0.5, lowest=-8, highest=7).tolist()
    [0.5, 1.0, 3.5]
    """
    parameters = axis, block_size, lowest, highest, by_reciprocal
    returns = FakeQuantized if return_in_range else None
    return _core.FakeQuantize((src, scale, zero_point), parameters, handle, out, returns)


def fake_quantize_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    lowest: int = -128,
    highest: int = 127,
    by_reciprocal: bool = False,
    return_grad_scale: bool = True,
    return_grad_zero_point: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> QuantizationGradients:
    """The gradients of `fake_quantize`, as if rounding had the slope 1.

    Only a float zero point has a gradient. `out=grad_dst` works in place.

    >>> grads = fake_quantize_backward([1.0, 1.0], [0.125, 9.0], [0.5], lowest=-8, highest=7)
    >>> grads.grad_src.tolist(), grads.grad_scale.tolist()
    ([1.0, 0.0], [6.75])
    """
    inputs = grad_dst, src, scale, zero_point
    parameters = axis, block_size, lowest, highest, by_reciprocal
    hints = asking(grad_scale=return_grad_scale, grad_zero_point=return_grad_zero_point)
    return _core.FakeQuantizeBackward(
        inputs, parameters, handle, out, QuantizationGradients, hints=hints
    )
