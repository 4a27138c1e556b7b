"""Seeded statistical tests of `random` and `permutation`, against SciPy's distributions.

The specs hold every backend to the same bits, so these run on the default handle alone.
"""

import itertools
import math
from collections import Counter

import numpy as np
import pytest

import tenon

stats = pytest.importorskip("scipy.stats")

COUNT = 200_000
UNLIKELY = 1e-4  # A p-value below this fails. The seeds are fixed, so a test never flickers.


def draw(distribution, count=COUNT, **options):
    return tenon.random(count, seed=7, distribution=distribution, **options)


def assert_follows(values, cdf):
    assert stats.kstest(values, cdf).pvalue > UNLIKELY


def assert_equally_likely(labels, kinds):
    counts = np.bincount(labels, minlength=kinds)
    assert len(counts) == kinds
    assert stats.chisquare(counts).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exponential(dtype):
    x = draw("exponential", rate=3, dtype=dtype)
    assert_follows(x, stats.expon(scale=1 / 3).cdf)
    words = draw("bits").view(np.uint32)
    exact = -np.log((words // 2 + 0.5) / 2**31) / 3
    np.testing.assert_allclose(x, exact, rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (-math.inf, math.inf),
        (-2, 2),
        (-0.1, 2.3),
        (-2.5, 0.1),
        (0, 1.1),
        (0, 1.3),
        (0.5, math.inf),
        (-9, -8),
        (8, 8.01),
        (35, math.inf),
    ],
)
def test_truncated_normal(low, high):
    x = draw("truncated_normal", mean=1, std=2, low=1 + 2 * low, high=1 + 2 * high, dtype="f64")
    assert_follows((x[:50_000] - 1) / 2, stats.truncnorm(low, high).cdf)


@pytest.mark.parametrize("distance", [1e4, 1e20])
def test_a_far_tail_is_exponential(distance):
    x = draw("truncated_normal", mean=distance, low=-math.inf, high=0)
    assert_follows(-x.astype(float) * distance, stats.expon.cdf)


@pytest.mark.parametrize("alpha", [0.02, 0.5, 1, 2.5, 100, 1e6])
def test_gamma(alpha):
    x = draw("gamma", alpha=alpha, rate=4, dtype="f64")
    assert_follows(x, stats.gamma(alpha, scale=0.25).cdf)


def test_a_huge_gamma_is_normal():
    assert_follows((draw("gamma", alpha=1e20, dtype="f64") - 1e20) / 1e10, stats.norm.cdf)


@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 0.5), (0.05, 3), (1, 1), (2, 5), (3e4, 1e4)])
def test_beta(alpha, beta):
    assert_follows(draw("beta", alpha=alpha, beta=beta, dtype="f64"), stats.beta(alpha, beta).cdf)


def test_a_tiny_beta_is_a_coin_though_both_gammas_underflow():
    x = draw("beta", alpha=1e-30, beta=3e-30)
    assert set(x) == {np.finfo(np.float32).tiny, np.nextafter(np.float32(1), 0)}
    assert stats.binomtest(int((x > 0.5).sum()), COUNT, 0.25).pvalue > UNLIKELY


@pytest.mark.parametrize("rate", [1e-3, 0.7, 5, 15.99, 16, 40, 1e3, 1e7])
def test_poisson(rate):
    """By chi-squared, over bins that are cut at quantiles, with finer ones in the tails."""
    tails = np.geomspace(1e-4, 1e-2, 5)
    law = stats.poisson(rate)
    cuts = np.unique(law.ppf([*tails, *np.linspace(0.02, 0.98, 49), *(1 - tails)]))
    cuts = cuts[law.sf(cuts) * COUNT > 5]
    counts = np.bincount(np.searchsorted(cuts, draw("poisson", rate=rate, dtype="int64")))
    expected = COUNT * np.diff([0, *law.cdf(cuts), 1])
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY


@pytest.mark.parametrize("rate", [1e12, 1e15, 1e24])
def test_a_huge_poisson_is_normal(rate):
    assert_follows((draw("poisson", rate=rate, dtype="f64") - rate) / rate**0.5, stats.norm.cdf)


@pytest.mark.parametrize("probability", [0, 1e-4, 0.3, 1])
def test_bernoulli(probability):
    x = draw("bernoulli", probability=probability, dtype="bool")
    assert stats.binomtest(int(x.sum()), COUNT, probability).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("distribution", "number", "tensor"),
    [
        ("bernoulli", "probability", "probabilities"),
        ("exponential", "rate", "rates"),
        ("gamma", "alpha", "alphas"),
        ("gamma", "rate", "rates"),
        ("beta", "alpha", "alphas"),
        ("beta", "beta", "betas"),
        ("poisson", "rate", "rates"),
    ],
)
def test_each_element_follows_its_own_parameter(call, distribution, number, tensor):
    values = np.float32([0.25, 0.75, 1] if distribution == "bernoulli" else [0.25, 3, 50])
    options = {"shape": (100, 3), "seed": 1, "distribution": distribution}
    together = call(tenon.random, **options, **{tensor: values})
    for column, value in enumerate(values.tolist()):
        alone = tenon.random(**options, **{number: value})
        np.testing.assert_array_equal(together[:, column], alone[:, column])


@pytest.mark.parametrize("third", [1, 2**20, 2**30, 2**62])
def test_integers_have_no_bias(third):
    """A remainder would favour the first third, and a plain product every third number."""
    lowest = -(2**63)
    x = draw("integer", lowest=lowest, highest=lowest + 3 * third - 1).view(np.uint64) - 2**63
    assert_equally_likely((x // third).astype(int), 3)
    assert_equally_likely((x % 3).astype(int), 3)


def test_the_full_range_of_integers_has_every_bit():
    x = draw("integer", lowest=-(2**63), highest=2**63 - 1)
    for byte in x.view(np.uint8).reshape(-1, 8).T:
        assert_equally_likely(byte, 256)


def test_neighbours_are_independent_under_rejection():
    x = draw("gamma", alpha=1, dtype="f64")
    quintiles = (stats.expon.cdf(x) * 5).astype(int)
    assert_equally_likely(quintiles[::2] * 5 + quintiles[1::2], 25)


def permutations(size, count):
    return np.array([tenon.permutation(size, seed=3, offset=i) for i in range(count)])


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_all_short_permutations_are_equally_likely(size):
    counts = Counter(map(tuple, permutations(size, 50 * math.factorial(size)).tolist()))
    assert set(counts) == set(itertools.permutations(range(size)))
    assert stats.chisquare(list(counts.values())).pvalue > UNLIKELY


@pytest.mark.parametrize("size", [256, 257, 512])
def test_positions_and_pairs_are_uniform(size):
    drawn = permutations(size, 4000)
    cells = np.bincount((drawn + size * np.arange(size)).ravel(), minlength=size**2)
    # Rows and columns have fixed sums, which takes degrees of freedom and scales the statistic.
    statistic = stats.chisquare(cells).statistic * (size - 1) / size
    assert UNLIKELY < stats.chi2((size - 1) ** 2).sf(statistic) < 1 - UNLIKELY
    for distance in (1, 16, 32):  # Those share a row or a column of the cipher's table.
        gaps = (drawn[:, distance:] - drawn[:, :-distance]) % size
        assert_equally_likely(gaps.ravel() - 1, size - 1)


@pytest.mark.parametrize("size", [257, 512])
def test_permutations_are_odd_as_often_as_even(size):
    odd = sum(np.triu(p[:, None] > p).sum() % 2 for p in permutations(size, 200))
    assert stats.binomtest(int(odd), 200).pvalue > UNLIKELY


def test_a_long_permutation_has_no_pattern():
    size = 1_000_003
    p = tenon.permutation(size, seed=5)
    assert (np.bincount(p, minlength=size) == 1).all()
    hundredths = p * 100 // size
    for distance in (1, 1024):
        assert_equally_likely(((p[distance:] - p[:-distance]) % size) * 1000 // size, 1000)
        pairs = hundredths[distance:] * 100 + hundredths[:-distance]
        assert stats.chisquare(np.bincount(pairs), ddof=198).pvalue > UNLIKELY
