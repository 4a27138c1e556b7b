"""Losses, and their gradients."""

from typing import Any, Literal, NamedTuple, TypeAlias, overload

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._typing import Array, ArrayLike, Outputs

__all__ = ["LossAndGradient", "cross_entropy", "cross_entropy_backward"]

LossReduction: TypeAlias = Literal["mean", "sum", "none"]


class LossAndGradient(NamedTuple):
    loss: Array
    grad_logits: Array


@overload
def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    grad_loss: ArrayLike | None = ...,
    *,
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
    `ignore_index` has no loss and does not count in the mean; the mean of none is 0.

    `return_grad=True` adds `grad_logits` from the same pass, and `out=(None, logits)` writes it in
    place. `grad_loss` multiplies that gradient alone: it is the place for a loss scale.

    >>> cross_entropy([[0.0, 0.0]], [1], return_grad=True).grad_logits.tolist()
    [[0.5, -0.5]]
    """
    if grad_loss is not None and not return_grad:
        raise LayoutError("CrossEntropy: grad_loss needs return_grad=True")
    parameters = axis, ignore_index, label_smoothing, reduction
    returns = LossAndGradient if return_grad else None
    return _core.CrossEntropy((logits, labels, grad_loss), parameters, handle, out, returns)


def cross_entropy_backward(
    grad_loss: ArrayLike,
    logits: ArrayLike,
    labels: ArrayLike,
    *,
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
    return _core.CrossEntropyBackward((grad_loss, logits, labels), parameters, handle, out)
