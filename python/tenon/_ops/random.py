"""Random numbers and dropout, by Philox4x32-10.

There is no hidden state. The numbers follow from `seed` and `offset`, in row-major order in any
layout. Each offset has a stream of its own, so adding 1 to it gives fresh numbers.
"""

from typing import Literal

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    DType,
    Ints,
    ScalarLike,
)

__all__ = ["dropout", "dropout_backward", "random", "sample"]


def random(
    shape: Ints | None = None,
    *,
    seed: int,
    offset: ScalarLike | None = None,
    distribution: Literal["uniform", "normal", "bits"] = "uniform",
    low: float = 0,
    high: float = 1,
    mean: float = 0,
    std: float = 1,
    dtype: DType | None = None,
    like: Array | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Uniform numbers from `low` up to `high`, normal ones by `mean` and `std`, or bits, as int32.

    The same `seed` and `offset`, an int64, give the same numbers. `shape` and `dtype` default to
    those of `out`, or else to a float32 scalar. `like` gives the library and the device, and
    nothing else.

    >>> hex(random(seed=0, distribution="bits"))
    '0x6627e8d5'
    """
    parameters = distribution, seed, low, high, mean, std
    return _core.Random((offset,), parameters, handle, out, dtype=dtype, shape=shape, like=like)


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
