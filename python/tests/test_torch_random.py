"""The routes for random numbers, which change the numbers and so must be asked for."""

import pytest
from against_torch import torch

import tenon.torch

stats = pytest.importorskip("scipy.stats")

SIZE = 4000
CALLS = {
    "uniform_": lambda **options: torch.empty(SIZE).uniform_(2, 5, **options),
    "normal_": lambda **options: torch.empty(SIZE // 2, 4)[:, ::2].normal_(1, 3, **options),
    "random_": lambda **options: torch.randint(-5, 90, (SIZE,), **options),
    "bernoulli_": lambda **options: torch.empty(SIZE // 2, 2).T.bernoulli_(0.2, **options),
    "bernoulli_ of each": lambda **options: torch.linspace(0, 0.5, SIZE).bernoulli(**options),
    "exponential_": lambda **options: torch.empty(SIZE).exponential_(4, **options),
    "_standard_gamma": lambda **options: torch._standard_gamma(torch.ones(SIZE) / 2, **options),
    "poisson": lambda **options: torch.poisson(torch.linspace(0, 40, SIZE), **options),
}


def seeded(call, seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return torch.stack([call(), call()])


@pytest.mark.parametrize("name", CALLS)
def test_install_leaves_the_numbers_alone(name):
    expected = seeded(CALLS[name])
    with tenon.torch.install(always=True):
        assert torch.equal(seeded(CALLS[name]), expected)


@pytest.mark.parametrize("name", CALLS)
def test_a_route_that_is_named_follows_the_generator(name):
    call, operator = CALLS[name], name.split()[0]
    stock = seeded(call)
    with tenon.torch.install(only=operator) as routes:
        drawn, again, other = seeded(call), seeded(call), seeded(call, seed=1)
        own = call(generator=torch.Generator().manual_seed(1))
    assert routes.routed[operator] == 7
    assert torch.equal(drawn, again)
    assert torch.equal(own, other[0])
    assert not torch.equal(drawn[0], drawn[1])
    assert not torch.equal(drawn, other)
    assert (drawn.dtype, drawn.shape) == (stock.dtype, stock.shape)
    assert stats.ks_2samp(drawn.flatten(), stock.flatten()).pvalue > 1e-4


def test_bad_parameters_are_still_errors():
    with tenon.torch.enable(tenon.torch.OPERATORS | tenon.torch.RANDOM_OPERATORS):
        for call in (torch.bernoulli, torch.poisson):
            with pytest.raises(RuntimeError):
                call(torch.full([SIZE], -1.0))
