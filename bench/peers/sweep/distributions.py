"""Specs of Random in all its distributions, and of Permutation."""

from typing import Any

import numpy as np
import torch

import tenon
from peers.sweep.case import Case, spec
from peers.sweep.draw import Draw

_NUMPY = np.random.default_rng(0)

# How PyTorch fills a tensor, and Tenon's options for the same.
_FILLS: dict[str, tuple[Any, dict[str, float]]] = {
    "uniform": (torch.Tensor.uniform_, {}),
    "normal": (torch.Tensor.normal_, {}),
    "integer": (lambda x: x.random_(1000), {"high": 1000}),
    "bernoulli": (lambda x: x.bernoulli_(0.3), {"probability": 0.3}),
    "exponential": (torch.Tensor.exponential_, {}),
    "truncated_normal": (torch.nn.init.trunc_normal_, {"low": -2, "high": 2}),
}


def _from_numbers(d: Draw, kind: str) -> Case:
    shape, (fill, options) = d.matrix(), _FILLS[kind]
    return Case(
        lambda like, **given: tenon.random(like=like, dtype=like.dtype, **given),
        [torch.ones(1, dtype=torch.int64 if kind == "integer" else d.float_dtype())],
        {"shape": shape, "seed": 1, "distribution": kind, **options},
        lambda like: fill(like.new_empty(shape)),
        is_random=True,
    )


def _from_tensors(d: Draw, kind: str) -> Case:
    """Parameters within a factor of a few of one that is tiny, ordinary or large."""
    shape = d.at_most(1_000_000).matrix()
    dtype, typical = (
        d.one_of(torch.float32, torch.float32, torch.float64),
        d.one_of(0.3, 2, 10, 300),
    )
    names = {"gamma": ["alphas"], "beta": ["alphas", "betas"], "poisson": ["rates"]}[kind]
    inputs = [d.normal(shape, dtype).mul_(0.5).exp_().mul_(typical) for _ in names]

    def function(*tensors: Any, **options: Any) -> Any:
        return tenon.random(**dict(zip(names, tensors, strict=True)), **options)

    def beta(*both: Any) -> Any:
        return torch._sample_dirichlet(torch.stack(both, -1))[..., 0]

    pytorch = {"gamma": torch._standard_gamma, "beta": beta, "poisson": torch.poisson}[kind]
    options = {"seed": 1, "distribution": kind}
    case = Case(function, inputs, options, pytorch, note=f"near {typical}", is_random=True)
    return case.also_numpy(getattr(_NUMPY, kind))


@spec("Random", weight=3)
def random(d: Draw) -> Case:
    kind = d.one_of(*_FILLS, "gamma", "beta", "poisson")
    return _from_numbers(d, kind) if kind in _FILLS else _from_tensors(d, kind)


@spec("Permutation")
def permutation(d: Draw) -> Case:
    size = d.at_most(4_000_000).size
    case = Case(tenon.permutation, [size], {"seed": 1}, torch.randperm, is_random=True)
    return case.also_numpy(_NUMPY.permutation)
