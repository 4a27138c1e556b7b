"""Random numbers from each distribution, and permutations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import tenon
from peers.data import MI, floats
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads


def _job(m: Machine, function: Callable[..., Any], *sizes: int, **options: Any) -> tuple[Job, Any]:
    """A job, and a tensor for PyTorch to fill."""
    call = partial(function, *sizes, seed=1, like=m.xp.zeros(1), handle=m.handle, **options)
    out = call().copy()
    read = sum(getattr(value, "nbytes", 0) for value in options.values())
    # Each library draws its own numbers, so there is nothing to compare.
    job = Job(read + out.nbytes, partial(call, out=out), call, compared=0)
    return job, m.tensor(m.xp.zeros_like(out))


def _add_array_library(m: Machine, job: Job, method: str, *arguments: Any, **options: Any) -> Job:
    draw = getattr(m.xp.random.default_rng(0), method)
    job.add("NumPy" if isinstance(m, Cpu) else "CuPy", partial(draw, *arguments, **options))
    return job


def integers(m: Machine, count: int, high: int) -> Job:
    job, out = _job(m, tenon.random, count, distribution="integer", highest=high - 1)
    job.add("PyTorch", partial(out.random_, high))
    return _add_array_library(m, job, "integers", 0, high, count)


def bernoulli(m: Machine, count: int, has_own: bool) -> Job:
    chances = floats(m, (count,)) - 1 if has_own else None
    options = {"probability": 0.1, "probabilities": chances}
    job, out = _job(m, tenon.random, count, distribution="bernoulli", **options)
    job.add("PyTorch", partial(out.bernoulli_, m.tensor(chances) if has_own else 0.1))
    return job


def exponential(m: Machine, count: int) -> Job:
    job, out = _job(m, tenon.random, count, distribution="exponential")
    job.add("PyTorch", out.exponential_)
    return _add_array_library(m, job, "standard_exponential", count, dtype="float32")


def truncated_normal(m: Machine, count: int, std: float) -> Job:
    job, out = _job(
        m, tenon.random, count, distribution="truncated_normal", std=std, low=-2, high=2
    )
    job.add("PyTorch", partial(torch.nn.init.trunc_normal_, out, std=std))
    return job


def gamma(m: Machine, count: int, least: float) -> Job:
    alphas = floats(m, (count,)) * least
    job, _ = _job(m, tenon.random, count, distribution="gamma", alphas=alphas)
    job.add("PyTorch", partial(torch._standard_gamma, m.tensor(alphas)))
    return _add_array_library(m, job, "standard_gamma", alphas, dtype="float32")


def beta(m: Machine, count: int, both: float) -> Job:
    job, out = _job(m, tenon.random, count, distribution="beta", alpha=both, beta=both)
    job.add("PyTorch", partial(torch._sample_dirichlet, out.new_full((count, 2), both)))
    return _add_array_library(m, job, "beta", both, both, count)


def poisson(m: Machine, count: int, least: float) -> Job:
    rates = floats(m, (count,)) * least
    job, _ = _job(m, tenon.random, count, distribution="poisson", rates=rates)
    job.add("PyTorch", partial(torch.poisson, m.tensor(rates)))
    return _add_array_library(m, job, "poisson", rates)


def permutation(m: Machine, count: int) -> Job:
    job, out = _job(m, tenon.permutation, count)
    job.add("PyTorch", partial(torch.randperm, count, out=out))
    return job


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Distributions")
    rows.add("Random integers below 50257, 2^22", integers, 4 * MI, 50257)
    rows.add("Random integers below 2^62 + 2^40, 2^20", integers, MI, 2**62 + 2**40)
    rows.add("Random Bernoulli, 2^22", bernoulli, 4 * MI, False)
    rows.add("Random Bernoulli, a probability for each, 2^20", bernoulli, MI, True)
    rows.add("Random exponential, 2^22", exponential, 4 * MI)
    rows.add("Random truncated normal, std 0.02, 2^21", truncated_normal, 2 * MI, 0.02)
    rows.add("Random gamma, alphas from 0.3, 2^18", gamma, MI // 4, 0.3)
    rows.add("Random gamma, alphas from 5, 2^18", gamma, MI // 4, 5)
    rows.add("Random beta(0.4, 0.4), 2^18", beta, MI // 4, 0.4)
    rows.add("Random Poisson, rates from 2, 2^18", poisson, MI // 4, 2)
    rows.add("Random Poisson, rates from 100, 2^18", poisson, MI // 4, 100)
    rows.add("Permutation of 50000", permutation, 50_000)
    rows.add("Permutation of 1281167", permutation, 1_281_167)
    return rows
