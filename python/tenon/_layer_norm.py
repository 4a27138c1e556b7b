"""Normalisation over the last axes, and its gradients.

Statistics are float32, or float64 for float64. Parameters and their gradients may be float32 beside
a 16-bit `src`.
"""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._typing import Array, ArrayLike, DType, Outputs


class NormResult(NamedTuple):
    dst: Array
    mean: Array
    rstd: Array


class NormResultAndSum(NamedTuple):
    dst: Array
    mean: Array
    rstd: Array
    sum: Array


class RmsNormResult(NamedTuple):
    dst: Array
    rstd: Array


class RmsNormResultAndSum(NamedTuple):
    dst: Array
    rstd: Array
    sum: Array


class NormGradients(NamedTuple):
    """A gradient that was not wanted is None."""

    grad_src: Array
    grad_weight: Array | None
    grad_bias: Array | None


def gradient_hints(weight: bool, bias: bool, dtype: DType | None) -> tuple[Any, ...]:
    """The hints that ask for NormGradients."""
    wanted = dtype, None
    return None, wanted if weight else None, wanted if bias else None


@overload
def layer_norm(
    src: ArrayLike,
    weight: ArrayLike | None = ...,
    bias: ArrayLike | None = ...,
    residual: ArrayLike | None = ...,
    *,
    axis: int = ...,
    eps: float = ...,
    return_sum: Literal[False] = False,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> NormResult: ...
@overload
def layer_norm(
    src: ArrayLike,
    weight: ArrayLike | None = ...,
    bias: ArrayLike | None = ...,
    residual: ArrayLike | None = ...,
    *,
    axis: int = ...,
    eps: float = ...,
    return_sum: Literal[True],
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> NormResultAndSum: ...
def layer_norm(
    src: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    return_sum: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> NormResult | NormResultAndSum:
    """`(x - mean) * rstd * weight + bias` over the axes from `axis` on, with `x = src + residual`.

    `mean` and `rstd`, which is `1 / sqrt(variance + eps)`, have extent 1 on those axes.
    `return_sum=True` adds `x`. In place, `dst` may be `src`, and `sum` may be `residual`.

    >>> layer_norm([1.0, 3.0], bias=[10, 10], eps=0).dst.tolist()
    [9.0, 11.0]
    """
    hints = (None, None, None, ...) if return_sum else (None, None, None)
    result = _core.LayerNorm((src, weight, bias, residual), (axis, eps), handle, out, hints)
    return NormResultAndSum(*result) if return_sum else NormResult(*result)


def layer_norm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    mean: ArrayLike,
    rstd: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    grad_sum: ArrayLike | None = None,
    weight_addend: ArrayLike | None = None,
    bias_addend: ArrayLike | None = None,
    axis: int = -1,
    return_grad_weight: bool = True,
    return_grad_bias: bool = True,
    parameter_dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> NormGradients:
    """The gradients of `layer_norm`. In place, `grad_src` may be `grad_dst`.

    After a call with a residual, `src` is its `sum`, `grad_sum` is the gradient that reached `sum`
    by other ways, and `grad_src` serves both terms.

    A parameter's gradient is added to its addend, which it may replace in place. Without one it can
    be turned off, and is then None. Its dtype is that of the addend, or else of `parameter_dtype`
    or `out`, of `weight`, or of `src`.

    >>> layer_norm_backward([5.0, 7.0], [1.0, 3.0], [2.0], [1.0]).grad_weight.tolist()
    [-5.0, 7.0]
    """
    inputs = grad_dst, src, mean, rstd, weight, grad_sum, weight_addend, bias_addend
    hints = gradient_hints(return_grad_weight, return_grad_bias, parameter_dtype)
    return NormGradients(*_core.LayerNormBackward(inputs, (axis,), handle, out, hints))


@overload
def rms_norm(
    src: ArrayLike,
    weight: ArrayLike | None = ...,
    bias: ArrayLike | None = ...,
    residual: ArrayLike | None = ...,
    *,
    axis: int = ...,
    eps: float = ...,
    return_sum: Literal[False] = False,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> RmsNormResult: ...
@overload
def rms_norm(
    src: ArrayLike,
    weight: ArrayLike | None = ...,
    bias: ArrayLike | None = ...,
    residual: ArrayLike | None = ...,
    *,
    axis: int = ...,
    eps: float = ...,
    return_sum: Literal[True],
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> RmsNormResultAndSum: ...
def rms_norm(
    src: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    return_sum: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> RmsNormResult | RmsNormResultAndSum:
    """`layer_norm` with the mean taken as 0.

    >>> rms_norm([2.0, -2.0], [1, 3], eps=0).dst.tolist()
    [1.0, -3.0]
    """
    hints = (None, None, ...) if return_sum else (None, None)
    result = _core.RmsNorm((src, weight, bias, residual), (axis, eps), handle, out, hints)
    return RmsNormResultAndSum(*result) if return_sum else RmsNormResult(*result)


def rms_norm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    rstd: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    grad_sum: ArrayLike | None = None,
    weight_addend: ArrayLike | None = None,
    bias_addend: ArrayLike | None = None,
    axis: int = -1,
    return_grad_weight: bool = True,
    return_grad_bias: bool = True,
    parameter_dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> NormGradients:
    """The gradients of `rms_norm`, as `layer_norm_backward` gives them.

    >>> rms_norm_backward([1.0, 1.0], [2.0, -2.0], [0.5]).grad_src.tolist()
    [0.5, 0.5]
    """
    inputs = grad_dst, src, rstd, weight, grad_sum, weight_addend, bias_addend
    hints = gradient_hints(return_grad_weight, return_grad_bias, parameter_dtype)
    return NormGradients(*_core.RmsNormBackward(inputs, (axis,), handle, out, hints))
