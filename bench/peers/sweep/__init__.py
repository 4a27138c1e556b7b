"""The sweep: some hundreds of calls over all operators, drawn from a seed.

A fixed table of shapes gets tuned to, and then says little about anyone else's model. The sweep
draws its shapes, layouts and dtypes afresh for each seed, from those that models have. Each
operator has a spec in the module of its family, which is a function from a Draw to a Case. A test
fails if an operator has none.
"""

from peers.sweep import (
    dense,
    detection,
    distributions,
    elementwise,
    indexing,
    losses,
    normalization,
    optimizers,
    padding,
    quantization,
    ragged,
    recurrent,
    reduction,
    resize,
    selection,
    sequences,
    warp,
)
from peers.sweep.case import SPECS

__all__ = [
    "SPECS",
    "dense",
    "detection",
    "distributions",
    "elementwise",
    "indexing",
    "losses",
    "normalization",
    "optimizers",
    "padding",
    "quantization",
    "ragged",
    "recurrent",
    "reduction",
    "resize",
    "selection",
    "sequences",
    "warp",
]
