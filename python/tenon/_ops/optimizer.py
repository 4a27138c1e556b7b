"""Optimisers, which update a list of weights in one call, and the norm of their gradients.

Weights and gradients are each float16, bfloat16 or float32, and the state is float32, starting as
zeros; or all are float64. A sparse optimiser updates only the rows of one table that `index` names.
`grads` has a row for each entry of `index`, and those of one row are added first.
"""

import math
from typing import Literal, NamedTuple, TypeAlias, overload

from tenon import _core
from tenon._core import Handle
from tenon._in_place import writing_to
from tenon._libraries import library_of
from tenon._typing import (
    Array,
    ArrayLike,
    Arrays,
    Bounds,
    Outputs,
    ScalarLike,
)

__all__ = [
    "AdamWResult",
    "AdamWResultAndCopies",
    "GradNormResult",
    "SgdResult",
    "SgdResultAndCopies",
    "SparseAdagradResult",
    "SparseAdamResult",
    "adamw",
    "grad_norm",
    "lamb",
    "sgd",
    "sparse_adagrad",
    "sparse_adam",
    "sparse_sgd",
]

CopyDType: TypeAlias = Literal["float16", "bfloat16"]


class SgdResult(NamedTuple):
    new_weights: list[Array]
    new_momenta: list[Array]


class SgdResultAndCopies(NamedTuple):
    new_weights: list[Array]
    new_momenta: list[Array]
    copies: list[Array]


class AdamWResult(NamedTuple):
    new_weights: list[Array]
    new_momenta: list[Array]
    new_variances: list[Array]
    new_step: Array


class AdamWResultAndCopies(NamedTuple):
    new_weights: list[Array]
    new_momenta: list[Array]
    new_variances: list[Array]
    new_step: Array
    copies: list[Array]


class SparseAdagradResult(NamedTuple):
    new_weights: Array
    new_variances: Array


class SparseAdamResult(NamedTuple):
    new_weights: Array
    new_momenta: Array
    new_variances: Array
    new_step: Array


class GradNormResult(NamedTuple):
    norm: Array
    clip: Array
    non_finite: Array


@overload
def sgd(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays = ...,
    *,
    learning_rate: ScalarLike,
    momentum: float = ...,
    weight_decay: float = ...,
    nesterov: bool = ...,
    loss_scale: ScalarLike | None = ...,
    clip: ScalarLike | None = ...,
    skip: ScalarLike | None = ...,
    copy_dtype: None = None,
    in_place: bool = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> SgdResult: ...


@overload
def sgd(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays = ...,
    *,
    learning_rate: ScalarLike,
    momentum: float = ...,
    weight_decay: float = ...,
    nesterov: bool = ...,
    loss_scale: ScalarLike | None = ...,
    clip: ScalarLike | None = ...,
    skip: ScalarLike | None = ...,
    copy_dtype: CopyDType,
    in_place: bool = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> SgdResultAndCopies: ...


def sgd(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays = (),
    *,
    learning_rate: ScalarLike,
    momentum: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
    loss_scale: ScalarLike | None = None,
    clip: ScalarLike | None = None,
    skip: ScalarLike | None = None,
    copy_dtype: CopyDType | None = None,
    in_place: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> SgdResult | SgdResultAndCopies:
    """One step of `torch.optim.SGD`: the new `weights` and, given a `momentum`, `momenta`.

    The gradient that is used is `grads * clip / loss_scale`, and if `skip` is true nothing changes:
    `grad_norm` gives both. `copy_dtype` adds `copies` of the new weights in 16 bits.
    `in_place=True` writes over `weights` and `momenta`.

    >>> sgd([[1.0, 2.0]], [[1.0, -1.0]], learning_rate=0.5).new_weights[0].tolist()
    [0.5, 2.5]
    """
    returns = SgdResult if copy_dtype is None else SgdResultAndCopies
    if in_place:
        out = writing_to("Sgd", out, weights, momenta, results=len(returns._fields))
    inputs = weights, grads, momenta, learning_rate, loss_scale, clip, skip
    return _core.Sgd(inputs, (momentum, weight_decay, nesterov, copy_dtype), handle, out, returns)


@overload
def adamw(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays,
    variances: Arrays,
    *,
    learning_rate: ScalarLike,
    step: ScalarLike,
    beta1: float = ...,
    beta2: float = ...,
    eps: float = ...,
    weight_decay: float = ...,
    loss_scale: ScalarLike | None = ...,
    clip: ScalarLike | None = ...,
    skip: ScalarLike | None = ...,
    copy_dtype: None = None,
    stochastic_rounding: bool = ...,
    seed: int = ...,
    in_place: bool = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> AdamWResult: ...


@overload
def adamw(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays,
    variances: Arrays,
    *,
    learning_rate: ScalarLike,
    step: ScalarLike,
    beta1: float = ...,
    beta2: float = ...,
    eps: float = ...,
    weight_decay: float = ...,
    loss_scale: ScalarLike | None = ...,
    clip: ScalarLike | None = ...,
    skip: ScalarLike | None = ...,
    copy_dtype: CopyDType,
    stochastic_rounding: bool = ...,
    seed: int = ...,
    in_place: bool = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> AdamWResultAndCopies: ...


def adamw(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays,
    variances: Arrays,
    *,
    learning_rate: ScalarLike,
    step: ScalarLike,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.01,
    loss_scale: ScalarLike | None = None,
    clip: ScalarLike | None = None,
    skip: ScalarLike | None = None,
    copy_dtype: CopyDType | None = None,
    stochastic_rounding: bool = False,
    seed: int = 0,
    in_place: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> AdamWResult | AdamWResultAndCopies:
    """One step of `torch.optim.AdamW`: the new `weights`, `momenta`, `variances` and `step`.

    `step`, an int64, counts the steps taken before this one, so it starts at 0. `loss_scale`,
    `clip`, `skip` and `copy_dtype` are as for `sgd`. `in_place=True` writes over the weights and
    the state, and over `step` if that is an array. The state may be bfloat16, and
    `stochastic_rounding` then keeps small updates from being lost, as it does for bfloat16 weights.

    >>> adamw([[1.0]], [[3.0]], [[0.0]], [[0.0]], learning_rate=0.5, step=0).new_weights[0].round(3)
    array([0.495])
    """
    returns = AdamWResult if copy_dtype is None else AdamWResultAndCopies
    if in_place:
        state = weights, momenta, variances, step if library_of(step) else None
        out = writing_to("AdamW", out, *state, results=len(returns._fields))
    inputs = weights, grads, momenta, variances, learning_rate, step, loss_scale, clip, skip
    parameters = beta1, beta2, eps, weight_decay, copy_dtype, stochastic_rounding, seed
    return _core.AdamW(inputs, parameters, handle, out, returns)


@overload
def lamb(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays,
    variances: Arrays,
    *,
    learning_rate: ScalarLike,
    step: ScalarLike,
    beta1: float = ...,
    beta2: float = ...,
    eps: float = ...,
    weight_decay: float = ...,
    loss_scale: ScalarLike | None = ...,
    clip: ScalarLike | None = ...,
    skip: ScalarLike | None = ...,
    copy_dtype: None = None,
    stochastic_rounding: bool = ...,
    seed: int = ...,
    in_place: bool = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> AdamWResult: ...


@overload
def lamb(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays,
    variances: Arrays,
    *,
    learning_rate: ScalarLike,
    step: ScalarLike,
    beta1: float = ...,
    beta2: float = ...,
    eps: float = ...,
    weight_decay: float = ...,
    loss_scale: ScalarLike | None = ...,
    clip: ScalarLike | None = ...,
    skip: ScalarLike | None = ...,
    copy_dtype: CopyDType,
    stochastic_rounding: bool = ...,
    seed: int = ...,
    in_place: bool = ...,
    handle: Handle | None = ...,
    out: Outputs = ...,
) -> AdamWResultAndCopies: ...


def lamb(
    weights: Arrays,
    grads: Arrays,
    momenta: Arrays,
    variances: Arrays,
    *,
    learning_rate: ScalarLike,
    step: ScalarLike,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-6,
    weight_decay: float = 0.01,
    loss_scale: ScalarLike | None = None,
    clip: ScalarLike | None = None,
    skip: ScalarLike | None = None,
    copy_dtype: CopyDType | None = None,
    stochastic_rounding: bool = False,
    seed: int = 0,
    in_place: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> AdamWResult | AdamWResultAndCopies:
    """As `adamw`, but each tensor's step is scaled to `learning_rate` times its weights' norm.

    >>> lamb([[4.0]], [[3.0]], [[0.0]], [[0.0]], learning_rate=0.5, step=0).new_weights[0].round(3)
    array([2.])
    """
    returns = AdamWResult if copy_dtype is None else AdamWResultAndCopies
    if in_place:
        state = weights, momenta, variances, step if library_of(step) else None
        out = writing_to("Lamb", out, *state, results=len(returns._fields))
    inputs = weights, grads, momenta, variances, learning_rate, step, loss_scale, clip, skip
    parameters = beta1, beta2, eps, weight_decay, copy_dtype, stochastic_rounding, seed
    return _core.Lamb(inputs, parameters, handle, out, returns)


def grad_norm(
    grads: Arrays,
    *,
    max_norm: float = math.inf,
    loss_scale: ScalarLike | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> GradNormResult:
    """The Euclidean `norm` of all of `grads`, over `loss_scale`; the factor `clip`, at most 1, that
    brings it to `max_norm`; and whether it is `non_finite`. The gradients stay as they are.

    An optimiser takes `clip` as it is, and `non_finite` as its `skip`.

    >>> [x.round(3).tolist() for x in grad_norm([[3.0], [4.0]], max_norm=1)[:2]]
    [5.0, 0.2]
    """
    return _core.GradNorm((grads, loss_scale), (max_norm,), handle, out, GradNormResult)


def sparse_sgd(
    weights: ArrayLike,
    index: ArrayLike,
    grads: ArrayLike,
    *,
    learning_rate: ScalarLike,
    bounds: Bounds = "wrap",
    loss_scale: ScalarLike | None = None,
    clip: ScalarLike | None = None,
    skip: ScalarLike | None = None,
    in_place: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """A plain step for the rows at `index`. The other arguments are as for `sgd`.

    >>> sparse_sgd([1.0, 2.0], [1, 1], [1.0, 3.0], learning_rate=0.5).tolist()
    [1.0, 0.0]
    """
    if in_place:
        (out,) = writing_to("SparseSgd", out, weights)
    inputs = weights, index, grads, learning_rate, loss_scale, clip, skip
    return _core.SparseSgd(inputs, (bounds,), handle, out)


def sparse_adagrad(
    weights: ArrayLike,
    variances: ArrayLike,
    index: ArrayLike,
    grads: ArrayLike,
    *,
    learning_rate: ScalarLike,
    eps: float = 1e-10,
    row_wise: bool = False,
    bounds: Bounds = "wrap",
    loss_scale: ScalarLike | None = None,
    clip: ScalarLike | None = None,
    skip: ScalarLike | None = None,
    in_place: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> SparseAdagradResult:
    """Adagrad for the rows at `index`. With `row_wise`, `variances` has one number for each row.

    >>> sparse_adagrad([1.0, 2.0], [0.0, 0.0], [1], [3.0], learning_rate=0.5)[0].round(3).tolist()
    [1.0, 1.5]
    """
    if in_place:
        out = writing_to("SparseAdagrad", out, weights, variances)
    inputs = weights, variances, index, grads, learning_rate, loss_scale, clip, skip
    return _core.SparseAdagrad(inputs, (eps, row_wise, bounds), handle, out, SparseAdagradResult)


def sparse_adam(
    weights: ArrayLike,
    momenta: ArrayLike,
    variances: ArrayLike,
    index: ArrayLike,
    grads: ArrayLike,
    *,
    learning_rate: ScalarLike,
    step: ScalarLike,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    bounds: Bounds = "wrap",
    loss_scale: ScalarLike | None = None,
    clip: ScalarLike | None = None,
    skip: ScalarLike | None = None,
    in_place: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> SparseAdamResult:
    """One step of `torch.optim.SparseAdam`. The other arguments are as for `adamw`.

    >>> sparse_adam([2.0], [0.0], [0.0], [0], [3.0], learning_rate=0.5, step=0)[0].round(3).tolist()
    [1.5]
    """
    if in_place:
        state = weights, momenta, variances, step if library_of(step) else None
        out = writing_to("SparseAdam", out, *state)
    inputs = weights, momenta, variances, index, grads, learning_rate, step, loss_scale, clip, skip
    return _core.SparseAdam(inputs, (beta1, beta2, eps, bounds), handle, out, SparseAdamResult)
