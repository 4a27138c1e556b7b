"""Normalisation of [N, C] and then any spatial axes, by channel or by group, and its gradients.

Statistics are float32, or float64 for float64. Parameters, running statistics and parameter
gradients are [C], and may be float32 beside a 16-bit `src`.
"""

from typing import Any, Literal, NamedTuple, overload

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._in_place import writing_to
from tenon._layer_norm import NormGradients, NormResult, gradient_hints
from tenon._typing import Array, ArrayLike, DType, Outputs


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
    inputs = src, weight, bias, residual, running_mean, running_var
    parameters = training, momentum, eps, relu
    if update_running and running_mean is None:
        raise LayoutError("BatchNorm: update_running needs running_mean and running_var")
    if not training or running_mean is None:
        return NormResult(*_core.BatchNorm(inputs, parameters, handle, out, (None, None, None)))
    if update_running:
        out = writing_to("BatchNorm", out, None, None, None, running_mean, running_var)
    return NormResultAndRunning(*_core.BatchNorm(inputs, parameters, handle, out))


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
    hints = gradient_hints(return_grad_weight, return_grad_bias, parameter_dtype)
    hints += (...,) if return_grad_residual else ()
    result = _core.BatchNormBackward(inputs, (training, relu), handle, out, hints)
    return NormGradientsAndResidual(*result) if return_grad_residual else NormGradients(*result)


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
    return NormResult(*_core.GroupNorm(inputs, (groups, eps, relu), handle, out))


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
    hints = gradient_hints(return_grad_weight, return_grad_bias, parameter_dtype)
    hints += (...,) if return_grad_residual else ()
    result = _core.GroupNormBackward(inputs, (groups, relu), handle, out, hints)
    return NormGradientsAndResidual(*result) if return_grad_residual else NormGradients(*result)
