"""Losses, and their gradients."""

from typing import Any, Literal, NamedTuple, TypeAlias, overload

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._hints import asking
from tenon._typing import Array, ArrayLike, DType, Outputs

__all__ = [
    "CtcResult",
    "LinearLossAndGradients",
    "LossAndGradient",
    "binary_cross_entropy",
    "binary_cross_entropy_backward",
    "cross_entropy",
    "cross_entropy_backward",
    "ctc_loss",
    "ctc_loss_backward",
    "linear_cross_entropy",
]

LossReduction: TypeAlias = Literal["mean", "sum", "none"]


class LossAndGradient(NamedTuple):
    loss: Array
    grad_logits: Array


class CtcResult(NamedTuple):
    loss: Array
    grad_log_probs: Array | None
    log_alpha: Array | None


class LinearLossAndGradients(NamedTuple):
    loss: Array
    grad_src: Array
    grad_weight: Array


@overload
def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    weight: ArrayLike | None = ...,
    axis: int = ...,
    ignore_index: int = ...,
    label_smoothing: float = ...,
    reduction: LossReduction = ...,
    return_grad: Literal[False] = False,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    weight: ArrayLike | None = ...,
    axis: int = ...,
    ignore_index: int = ...,
    label_smoothing: float = ...,
    reduction: LossReduction = ...,
    return_grad: Literal[True],
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> LossAndGradient: ...


def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    grad_loss: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    axis: int = -1,
    ignore_index: int = -100,
    label_smoothing: float = 0,
    reduction: LossReduction = "mean",
    return_grad: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """`-log(softmax(logits))` at `labels`, as float32, or float64 for float64.

    The classes lie along `axis`, by default the last, and `labels` has the other axes. A label of
    `ignore_index` has no loss and does not count in the mean; the mean of none is 0. Labels like
    `logits` are soft. `weight` has a factor for each class.

    `return_grad=True` adds `grad_logits` from the same pass, and `out=(None, logits)` writes it in
    place. `grad_loss` multiplies that gradient alone: it is the place for a loss scale.

    >>> cross_entropy([[0.0, 0.0]], [1], return_grad=True).grad_logits.tolist()
    [[0.5, -0.5]]
    """
    if grad_loss is not None and not return_grad:
        raise LayoutError("CrossEntropy: grad_loss needs return_grad=True")
    parameters = axis, ignore_index, label_smoothing, reduction
    returns = LossAndGradient if return_grad else None
    return _core.CrossEntropy((logits, labels, grad_loss, weight), parameters, handle, out, returns)


def cross_entropy_backward(
    grad_loss: ArrayLike,
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    axis: int = -1,
    ignore_index: int = -100,
    label_smoothing: float = 0,
    reduction: LossReduction = "mean",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `cross_entropy` alone. `out=logits` works in place.

    >>> cross_entropy_backward(2, [[0.0, 0.0]], [1]).tolist()
    [[1.0, -1.0]]
    """
    parameters = axis, ignore_index, label_smoothing, reduction
    return _core.CrossEntropyBackward((grad_loss, logits, labels, weight), parameters, handle, out)


@overload
def binary_cross_entropy(
    logits: ArrayLike,
    targets: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    weight: ArrayLike | None = ...,
    pos_weight: ArrayLike | None = ...,
    reduction: LossReduction = ...,
    return_grad: Literal[False] = False,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def binary_cross_entropy(
    logits: ArrayLike,
    targets: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    weight: ArrayLike | None = ...,
    pos_weight: ArrayLike | None = ...,
    reduction: LossReduction = ...,
    return_grad: Literal[True],
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> LossAndGradient: ...


def binary_cross_entropy(
    logits: ArrayLike,
    targets: ArrayLike,
    grad_loss: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: LossReduction = "mean",
    return_grad: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """The logistic loss of each logit against a target from 0 to 1, as float32 or float64.

    `weight` multiplies an element's loss, and `pos_weight` the term of its target. Both broadcast.
    `return_grad` and `grad_loss` are as for `cross_entropy`.

    >>> binary_cross_entropy([0.0, 0.0], [1.0, 0.0], return_grad=True).grad_logits.tolist()
    [-0.25, 0.25]
    """
    if grad_loss is not None and not return_grad:
        raise LayoutError("BinaryCrossEntropy: grad_loss needs return_grad=True")
    inputs = logits, targets, weight, pos_weight, grad_loss
    returns = LossAndGradient if return_grad else None
    return _core.BinaryCrossEntropy(inputs, (reduction,), handle, out, returns)


def binary_cross_entropy_backward(
    grad_loss: ArrayLike,
    logits: ArrayLike,
    targets: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: LossReduction = "mean",
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `binary_cross_entropy` alone. `out=logits` works in place.

    >>> binary_cross_entropy_backward(2, [0.0], [1.0]).tolist()
    [-1.0]
    """
    inputs = grad_loss, logits, targets, weight, pos_weight
    return _core.BinaryCrossEntropyBackward(inputs, (reduction,), handle, out)


@overload
def linear_cross_entropy(
    src: ArrayLike,
    weight: ArrayLike,
    labels: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    ignore_index: int = ...,
    label_smoothing: float = ...,
    reduction: LossReduction = ...,
    return_grad: Literal[False] = False,
    weight_dtype: DType | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def linear_cross_entropy(
    src: ArrayLike,
    weight: ArrayLike,
    labels: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    ignore_index: int = ...,
    label_smoothing: float = ...,
    reduction: LossReduction = ...,
    return_grad: Literal[True],
    weight_dtype: DType | None = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> LinearLossAndGradients: ...


def linear_cross_entropy(
    src: ArrayLike,
    weight: ArrayLike,
    labels: ArrayLike,
    grad_loss: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0,
    reduction: LossReduction = "mean",
    return_grad: bool = False,
    weight_dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """`cross_entropy(src @ weight.T, labels)`, without ever holding all of those logits.

    `return_grad=True` adds the gradients of `src` and `weight`, from the same pass. `weight_dtype`,
    that of the second, may be "float32" beside 16-bit data.

    >>> linear_cross_entropy([[2.0]], [[1.0], [1.0]], [0], return_grad=True).grad_weight.tolist()
    [[-1.0], [1.0]]
    """
    if grad_loss is not None and not return_grad:
        raise LayoutError("LinearCrossEntropy: grad_loss needs return_grad=True")
    inputs, parameters = (
        (src, weight, labels, grad_loss),
        (ignore_index, label_smoothing, reduction),
    )
    returns = LinearLossAndGradients if return_grad else None
    hints = {"grad_weight": weight_dtype}
    return _core.LinearCrossEntropy(inputs, parameters, handle, out, returns, hints=hints)


@overload
def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    blank: int = ...,
    reduction: LossReduction = ...,
    zero_infinity: bool = ...,
    through_softmax: bool = ...,
    return_grad: Literal[False] = False,
    return_log_alpha: Literal[False] = False,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> Array: ...


@overload
def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    blank: int = ...,
    reduction: LossReduction = ...,
    zero_infinity: bool = ...,
    through_softmax: bool = ...,
    return_grad: Literal[True],
    return_log_alpha: bool = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> CtcResult: ...


@overload
def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
    blank: int = ...,
    reduction: LossReduction = ...,
    zero_infinity: bool = ...,
    through_softmax: bool = ...,
    return_grad: bool = ...,
    return_log_alpha: Literal[True],
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> CtcResult: ...


def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    grad_loss: ArrayLike | None = None,
    *,
    blank: int = 0,
    reduction: LossReduction = "mean",
    zero_infinity: bool = False,
    through_softmax: bool = False,
    return_grad: bool = False,
    return_log_alpha: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """The loss of connectionist temporal classification, as float32, or float64 for float64.

    `log_probs` is [time, batch, classes], and `targets` is [batch, longest], padded with anything.
    The mean divides each loss by the length of its target, as in PyTorch. A sequence that cannot
    be aligned has an infinite loss and a NaN gradient, or with `zero_infinity` 0 for both.

    `return_grad=True` adds `grad_log_probs` from the same pass, multiplied by `grad_loss`. It is
    the true gradient. `through_softmax=True` gives PyTorch's, which is that of the logits before a
    log-softmax. `return_log_alpha=True` adds the log-probability of each state at each step.

    >>> ctc_loss([[[-1.0, -2.0]]], [[1]], [1], [1], return_grad=True).grad_log_probs.tolist()
    [[[0.0, -1.0]]]
    """
    if grad_loss is not None and not return_grad:
        raise LayoutError("CtcLoss: grad_loss needs return_grad=True")
    inputs = log_probs, targets, input_lengths, target_lengths, grad_loss
    parameters = blank, reduction, zero_infinity, through_softmax
    if not (return_grad or return_log_alpha):
        return _core.CtcLoss(inputs, parameters, handle, out)
    hints = asking(grad_log_probs=return_grad, log_alpha=return_log_alpha)
    return _core.CtcLoss(inputs, parameters, handle, out, CtcResult, hints=hints)


def ctc_loss_backward(
    grad_loss: ArrayLike,
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    *,
    blank: int = 0,
    reduction: LossReduction = "mean",
    zero_infinity: bool = False,
    through_softmax: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `ctc_loss` alone. `out=log_probs` works in place.

    >>> ctc_loss_backward(2.0, [[[-1.0, -2.0]]], [[1]], [1], [1]).tolist()
    [[[0.0, -2.0]]]
    """
    inputs = grad_loss, log_probs, targets, input_lengths, target_lengths
    parameters = blank, reduction, zero_infinity, through_softmax
    return _core.CtcLossBackward(inputs, parameters, handle, out)
