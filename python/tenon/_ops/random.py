"""Random numbers and dropout, by Philox4x32-10.

There is no hidden state. The numbers follow from `seed` and `offset`, in row-major order in any
layout. Each offset has a stream of its own, so adding 1 to it gives fresh numbers.
"""

from typing import Literal, TypeAlias

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    DType,
    Ints,
    ScalarLike,
)

__all__ = ["dropout", "dropout_backward", "permutation", "random", "sample"]

Distribution: TypeAlias = Literal[
    "uniform",
    "normal",
    "bits",
    "integer",
    "bernoulli",
    "exponential",
    "truncated_normal",
    "gamma",
    "beta",
    "poisson",
]


def random(
    shape: Ints | None = None,
    *,
    seed: int,
    offset: ScalarLike | None = None,
    distribution: Distribution = "uniform",
    low: float = 0,
    high: float = 1,
    mean: float = 0,
    std: float = 1,
    lowest: int | None = None,
    highest: int | None = None,
    probability: float = 0.5,
    rate: float = 1,
    alpha: float = 1,
    beta: float = 1,
    probabilities: ArrayLike | None = None,
    rates: ArrayLike | None = None,
    alphas: ArrayLike | None = None,
    betas: ArrayLike | None = None,
    dtype: DType | None = None,
    like: Array | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Random numbers from a distribution, each of which reads only its own parameters:

        uniform           from `low` up to `high`
        normal            `mean` and `std`
        bits              int32
        integer           from `low` up to `high`; or beyond 2^53, from `lowest` to `highest`
        bernoulli         `probability`
        exponential       `rate`
        truncated_normal  `mean` and `std`, from `low` to `high`
        gamma             `alpha` and `rate`
        beta              `alpha` and `beta`
        poisson           `rate`

    `probabilities`, `rates`, `alphas` and `betas` are arrays that broadcast to the result, and give
    each element its own parameter.

    The same `seed` and `offset`, an int64, give the same numbers. `shape` and `dtype` default to
    those of `out`, or else of such arrays, or else to a scalar of float32, or of int64 for
    "integer". `like` gives the library and the device, and nothing else.

    >>> hex(random(seed=0, distribution="bits"))
    '0x6627e8d5'
    >>> random(4, seed=0, distribution="integer", low=1, high=7).tolist()
    [3, 6, 5, 4]
    >>> random(seed=0, distribution="bernoulli", probabilities=[0.0, 1.0]).tolist()
    [0.0, 1.0]
    """
    inputs = offset, probabilities, rates, alphas, betas
    numbers = low, high, mean, std, lowest, highest, probability, rate, alpha, beta
    parameters = distribution, seed, *numbers
    return _core.Random(inputs, parameters, handle, out, dtype=dtype, shape=shape, like=like)


def permutation(
    size: int,
    *,
    seed: int,
    offset: ScalarLike | None = None,
    dtype: DType | None = None,
    like: Array | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The numbers from 0 up to `size` in a random order, as int64 or int32.

    `seed`, `offset` and `like` are as for `random`. `gather` with the result shuffles an array.

    >>> permutation(4, seed=0).tolist()
    [3, 2, 1, 0]
    """
    return _core.Permutation((offset,), (size, seed), handle, out, dtype=dtype, like=like)


def dropout(
    src: ArrayLike,
    *,
    probability: float = 0.5,
    seed: int,
    offset: ScalarLike | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`src`, with each element zeroed with `probability`, or else divided by `1 - probability`.

    The same `seed` and `offset`, an int64, give the same mask. `out=src` works in place.

    >>> dropout([1.0, 2.0, 3.0, 4.0], seed=0).tolist()
    [2.0, 0.0, 6.0, 8.0]
    """
    return _core.Dropout((src, offset), (probability, seed), handle, out)


def dropout_backward(
    grad_dst: ArrayLike,
    *,
    probability: float = 0.5,
    seed: int,
    offset: ScalarLike | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `dropout`, whose mask it makes again. `out=grad_dst` works in place.

    >>> dropout_backward([1.0, 1.0, 1.0, 1.0], seed=0).tolist()
    [2.0, 0.0, 2.0, 2.0]
    """
    return _core.DropoutBackward((grad_dst, offset), (probability, seed), handle, out)


def sample(
    logits: ArrayLike,
    *,
    seed: int,
    offset: ScalarLike | None = None,
    temperature: float = 1,
    top_k: int | None = None,
    top_p: float = 1,
    min_p: float = 0,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """One draw from `softmax(logits / temperature)` for each row, as int64.

    `top_k`, `top_p` and `min_p` filter in that order, and keep ties. A temperature of 0 is greedy.
    A row with a NaN, or with only -inf, gives -1.

    >>> sample([[0.0, 9.0, 1.0]], seed=0, top_k=1).tolist()
    [1]
    """
    return _core.Sample((logits, offset), (seed, temperature, top_k, top_p, min_p), handle, out)
