"""Normalisation over the last axes, by channel or by group, softmax, and their gradients.

Statistics are float32, or float64 for float64. Parameters, running statistics and parameter
gradients may be float32 beside a 16-bit `src`.
"""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._in_place import writing_to
from tenon._typing import Array, ArrayLike, DType, Outputs

__all__ = [
    "NormGradients",
    "NormGradientsAndResidual",
    "NormResult",
    "NormResultAndRunning",
    "NormResultAndSum",
    "RmsNormResult",
    "RmsNormResultAndSum",
    "batch_norm",
    "batch_norm_backward",
    "group_norm",
    "group_norm_backward",
    "layer_norm",
    "layer_norm_backward",
    "rms_norm",
    "rms_norm_backward",
    "softmax",
    "softmax_backward",
]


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


class NormResultAndRunning(NamedTuple):
    dst: Array
    mean: Array
    rstd: Array
    new_running_mean: Array
    new_running_var: Array


class NormGradientsAndResidual(NamedTuple):
    """A gradient that was not wanted is None."""

    grad_src: Array
    grad_weight: Array | None
    grad_bias: Array | None
    grad_residual: Array


def _gradients(weight: bool, bias: bool, dtype: DType | None) -> dict[str, Any]:
    """The hints for the gradients of the parameters."""
    return {"grad_weight": dtype if weight else False, "grad_bias": dtype if bias else False}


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
    returns = NormResultAndSum if return_sum else NormResult
    return _core.LayerNorm((src, weight, bias, residual), (axis, eps), handle, out, returns)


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
    hints = _gradients(return_grad_weight, return_grad_bias, parameter_dtype)
    return _core.LayerNormBackward(inputs, (axis,), handle, out, NormGradients, hints=hints)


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
    returns = RmsNormResultAndSum if return_sum else RmsNormResult
    return _core.RmsNorm((src, weight, bias, residual), (axis, eps), handle, out, returns)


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
    hints = _gradients(return_grad_weight, return_grad_bias, parameter_dtype)
    return _core.RmsNormBackward(inputs, (axis,), handle, out, NormGradients, hints=hints)


def batch_norm(
    src: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    *,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    relu: bool = False,
    update_running: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """`(src - mean) * rstd * weight + bias + residual` by channel, and then ReLU if asked.

    In training, `mean` and `rstd` are those of the batch, and otherwise they come from the running
    statistics. The result is a NormResult, whose `dst` may be `src`.

    Training with running statistics gives a NormResultAndRunning, in which they have moved towards
    the batch's by `momentum`. `update_running=True` writes those over the ones given, as PyTorch
    does. Out of training, it has no effect.

    >>> batch_norm([[1.0], [3.0]], running_mean=[0], running_var=[1]).new_running_mean.tolist()
    [0.2]
    """
    if update_running and running_mean is None:
        raise LayoutError("BatchNorm: update_running needs running_mean and running_var")
    if update_running and training:
        out = writing_to("BatchNorm", out, None, None, None, running_mean, running_var)
    inputs = src, weight, bias, residual, running_mean, running_var
    returns = NormResultAndRunning if training and running_mean is not None else NormResult
    return _core.BatchNorm(inputs, (training, momentum, eps, relu), handle, out, returns)


@overload
def batch_norm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    mean: ArrayLike,
    rstd: ArrayLike,
    weight: ArrayLike | None = ...,
    dst: ArrayLike | None = ...,
    *,
    weight_addend: ArrayLike | None = ...,
    bias_addend: ArrayLike | None = ...,
    training: bool = ...,
    relu: bool = ...,
    return_grad_weight: bool = ...,
    return_grad_bias: bool = ...,
    return_grad_residual: Literal[False] = False,
    parameter_dtype: DType | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> NormGradients: ...


@overload
def batch_norm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    mean: ArrayLike,
    rstd: ArrayLike,
    weight: ArrayLike | None = ...,
    dst: ArrayLike | None = ...,
    *,
    weight_addend: ArrayLike | None = ...,
    bias_addend: ArrayLike | None = ...,
    training: bool = ...,
    relu: bool = ...,
    return_grad_weight: bool = ...,
    return_grad_bias: bool = ...,
    return_grad_residual: Literal[True],
    parameter_dtype: DType | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> NormGradientsAndResidual: ...


def batch_norm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    mean: ArrayLike,
    rstd: ArrayLike,
    weight: ArrayLike | None = None,
    dst: ArrayLike | None = None,
    *,
    weight_addend: ArrayLike | None = None,
    bias_addend: ArrayLike | None = None,
    training: bool = True,
    relu: bool = False,
    return_grad_weight: bool = True,
    return_grad_bias: bool = True,
    return_grad_residual: bool = False,
    parameter_dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> NormGradients | NormGradientsAndResidual:
    """The gradients of `batch_norm`, as `layer_norm_backward` gives them. `relu` needs its `dst`.

    `return_grad_residual=True` adds `grad_residual`, which without `relu` is just `grad_dst`.

    >>> batch_norm_backward([[5.0], [7.0]], [[1.0], [3.0]], [2.0], [1.0]).grad_bias.tolist()
    [12.0]
    """
    inputs = grad_dst, src, mean, rstd, weight, dst, weight_addend, bias_addend
    hints = _gradients(return_grad_weight, return_grad_bias, parameter_dtype)
    returns = NormGradientsAndResidual if return_grad_residual else NormGradients
    return _core.BatchNormBackward(inputs, (training, relu), handle, out, returns, hints=hints)


def group_norm(
    src: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    *,
    groups: int,
    eps: float = 1e-5,
    relu: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> NormResult:
    """As `batch_norm`, but each sample has statistics for each group of adjacent channels.

    `mean` and `rstd` are [N, groups]. With a group for each channel, it is instance normalisation.

    >>> group_norm([[1.0, 3.0, 10.0, 20.0]], groups=2, eps=0).dst.tolist()
    [[-1.0, 1.0, -1.0, 1.0]]
    """
    inputs = src, weight, bias, residual
    return _core.GroupNorm(inputs, (groups, eps, relu), handle, out, NormResult)


@overload
def group_norm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    mean: ArrayLike,
    rstd: ArrayLike,
    weight: ArrayLike | None = ...,
    dst: ArrayLike | None = ...,
    *,
    weight_addend: ArrayLike | None = ...,
    bias_addend: ArrayLike | None = ...,
    groups: int,
    relu: bool = ...,
    return_grad_weight: bool = ...,
    return_grad_bias: bool = ...,
    return_grad_residual: Literal[False] = False,
    parameter_dtype: DType | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> NormGradients: ...


@overload
def group_norm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    mean: ArrayLike,
    rstd: ArrayLike,
    weight: ArrayLike | None = ...,
    dst: ArrayLike | None = ...,
    *,
    weight_addend: ArrayLike | None = ...,
    bias_addend: ArrayLike | None = ...,
    groups: int,
    relu: bool = ...,
    return_grad_weight: bool = ...,
    return_grad_bias: bool = ...,
    return_grad_residual: Literal[True],
    parameter_dtype: DType | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> NormGradientsAndResidual: ...


def group_norm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    mean: ArrayLike,
    rstd: ArrayLike,
    weight: ArrayLike | None = None,
    dst: ArrayLike | None = None,
    *,
    weight_addend: ArrayLike | None = None,
    bias_addend: ArrayLike | None = None,
    groups: int,
    relu: bool = False,
    return_grad_weight: bool = True,
    return_grad_bias: bool = True,
    return_grad_residual: bool = False,
    parameter_dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> NormGradients | NormGradientsAndResidual:
    """The gradients of `group_norm`, as `batch_norm_backward` gives them.

    >>> group_norm_backward([[5.0, 7.0]], [[1.0, 3.0]], [[2.0]], [[1.0]], groups=1).grad_weight
    array([-5.,  7.])
    """
    inputs = grad_dst, src, mean, rstd, weight, dst, weight_addend, bias_addend
    hints = _gradients(return_grad_weight, return_grad_bias, parameter_dtype)
    returns = NormGradientsAndResidual if return_grad_residual else NormGradients
    return _core.GroupNormBackward(inputs, (groups, relu), handle, out, returns, hints=hints)


def softmax(
    src: ArrayLike,
    *,
    axis: int = -1,
    log: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`exp(src)` over its sum along `axis`, or the logarithm of that. `out=src` works in place.

    >>> softmax([1000.0, 1000.0]).tolist()
    [0.5, 0.5]
    """
    return _core.Softmax((src,), (axis, log), handle, out)


def softmax_backward(
    grad_dst: ArrayLike,
    dst: ArrayLike,
    *,
    axis: int = -1,
    log: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `softmax`, from its result. `out=grad_dst` works in place.

    >>> softmax_backward([1.0, 0.0], [0.5, 0.5]).tolist()
    [0.25, -0.25]
    """
    return _core.SoftmaxBackward((grad_dst, dst), (axis, log), handle, out)
