"""Specs of the optimisers, over lists from a few large tensors to a thousand small ones."""

from functools import partial
from typing import Any

import numpy as np
import torch

import tenon
from peers import spellings
from peers.sweep.case import Case, Peer, spec
from peers.sweep.draw import Draw

RATE = 0.1  # High enough for one step to show in the check.


def _parameters(d: Draw) -> list[Any]:
    """Weights of uneven sizes, each with a bias."""
    layers = max(min(d.one_of(2, 10, 30, 100, 500), d.size // 1000), 1)
    side = int((d.size / layers) ** 0.5)
    dtype = torch.float64 if d.chance(0.1) else torch.float32
    shapes = [(side * d.one_of(1, 2, 3) // 2, side) for _ in range(layers)]
    return [d.normal(each, dtype) for shape in shapes for each in (shape, shape[:1])]


@spec("Sgd")
def sgd(d: Draw) -> Case:
    weights = _parameters(d)
    shared: Any = {"momentum": 0.9, "weight_decay": 1e-2, "nesterov": d.chance(0.3)}
    rate = np.array(RATE, np.float32)

    def pytorch(*lists: Any) -> Any:
        torch._fused_sgd_(
            *lists, **shared, lr=RATE, dampening=0, maximize=False, is_first_step=False
        )
        return lists[0]

    return Case(
        lambda *lists, **options: tenon.sgd(*lists, learning_rate=rate, **options)[0],
        [weights, *([d.like(w) for w in weights] for _ in range(2))],
        shared | {"in_place": True},
        pytorch,
    )


@spec("AdamW")
def adamw(d: Draw) -> Case:
    weights = _parameters(d)
    shared: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.1}
    rate = np.array(RATE, np.float32)

    def with_steps(*lists: Any) -> Any:
        return *lists, [], [torch.ones(()) for _ in weights]

    def pytorch(*lists: Any) -> Any:
        torch._fused_adamw_(*lists, **shared, lr=RATE, amsgrad=False, maximize=False)
        return lists[0]

    grads, momenta, variances = ([d.like(w) for w in weights] for _ in range(3))
    return Case(
        lambda *lists, **options: tenon.adamw(*lists, learning_rate=rate, step=0, **options)[0],
        [weights, grads, momenta, [v.abs_().add_(0.1) for v in variances]],
        shared | {"in_place": True},
        Peer("PyTorch", pytorch, with_steps),
    )


@spec("Lamb")
def lamb(d: Draw) -> Case:
    weights = _parameters(d)
    grads, momenta, variances = ([d.like(w) for w in weights] for _ in range(3))
    rate = np.array(RATE, np.float32)
    return Case(
        lambda *lists, **options: tenon.lamb(*lists, learning_rate=rate, step=0, **options)[0],
        [weights, grads, momenta, [v.abs_().add_(0.1) for v in variances]],
        {"in_place": True},
        partial(spellings.lamb_step, RATE),
    )


@spec("SparseSgd", "SparseAdagrad", "SparseAdam")
def sparse_step(d: Draw) -> Case:
    method = d.operator.removeprefix("Sparse").lower()
    entries, width = d.at_most(4_000_000).with_batch(d.one_of(16, 32, 64, 128))
    table = d.normal((entries * d.one_of(1, 4), width))
    state = [
        d.like(table).abs_().add_(0.1) for _ in range(["sgd", "adagrad", "adam"].index(method))
    ]
    inputs = [table, *state, d.index(len(table), entries), d.normal((entries, width))]
    scalars = {"learning_rate": np.array(RATE, np.float32)} | (
        {"step": 0} if method == "adam" else {}
    )
    step = partial(getattr(tenon, f"sparse_{method}"), **scalars)
    return Case(step, inputs, {"in_place": True}, partial(spellings.sparse_step, method, RATE))


@spec("GradNorm")
def grad_norm(d: Draw) -> Case:
    case = Case(
        tenon.grad_norm,
        [_parameters(d)],
        {"max_norm": 1},
        lambda grads: torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads))),
    )
    return case.also(lambda grads: sum(x.view(-1).dot(x.view(-1)) for x in grads) ** 0.5)
