"""The sweep: some hundreds of calls over all operators, drawn from a seed.

A fixed table of shapes gets tuned to, and then says little about anyone else's model. The sweep
draws its shapes, layouts and dtypes afresh for each seed, from those that models have. Each
operator has a spec in the module of its family, which is a function from a Draw to a Case. A test
fails if an operator has none.
"""

from peers.sweep import (
    dense,
    elementwise,
    indexing,
    losses,
    normalization,
    optimizers,
    ragged,
    reduction,
    selection,
)
from peers.sweep.case import SPECS

__all__ = [
    "SPECS",
    "dense",
    "elementwise",
    "indexing",
    "losses",
    "normalization",
    "optimizers",
    "ragged",
    "reduction",
    "selection",
]
