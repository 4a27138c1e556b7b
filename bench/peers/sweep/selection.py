"""Specs of selection, sorting and running sums."""

from functools import partial

import numpy as np
import torch

import tenon
from peers.sweep.case import Case, spec
from peers.sweep.draw import Draw

SORTED_AT_MOST = 4_000_000  # The peers take seconds over more.


@spec("CondTake")
def cond_take(d: Draw) -> Case:
    x = d.activation()
    inputs = [x, d.mask(x.shape, d.one_of(0.01, 0.15, 0.5, 0.9))]
    return Case(tenon.cond_take, inputs, {}, torch.masked_select).also_numpy(lambda v, at: v[at])


@spec("TopK")
def top_k(d: Draw) -> Case:
    x, axis = d.with_axis()
    k = max(min(d.one_of(1, 2, 2, 5, 8, 50, 300), x.shape[axis] // 2), 1)
    # Only the values are compared, since PyTorch breaks ties as it likes.
    return Case(tenon.top_k, [x], {"k": k, "axis": axis}, lambda v: v.topk(k, axis).values)


@spec("Sort")
def sort(d: Draw) -> Case:
    x, axis = d.at_most(SORTED_AT_MOST).with_axis()
    if d.chance(0.3):
        x, axis = d.integers(d.between(100, 1 << 40), (d.size,)), 0
    case = Case(tenon.sort, [x], {"axis": axis}, partial(torch.sort, dim=axis, stable=True))
    case.also(partial(torch.sort, dim=axis))
    return case.also_numpy(lambda v: np.take_along_axis(v, v.argsort(axis), axis))


@spec("Argmax", "Argmin")
def extreme(d: Draw) -> Case:
    (x, axis), name = d.with_axis(), d.operator.lower()
    case = Case(getattr(tenon, name), [x], {"axis": axis}, lambda v: getattr(v, name)(axis))
    case.also(lambda v: getattr(v, name[3:])(axis).indices)
    return case.also_numpy(lambda v: getattr(v, name)(axis))


@spec("Cumsum")
def cumsum(d: Draw) -> Case:
    x, axis = d.with_axis()
    if d.chance(0.3):  # Offsets from lengths, or positions from a mask.
        x, axis = d.integers(9, d.one_of((d.size,), d.matrix())), -1
    case = Case(tenon.cumsum, [x], {"axis": axis}, lambda v: v.cumsum(axis))
    return case.also_numpy(lambda v: v.cumsum(axis))


@spec("Unique")
def unique(d: Draw) -> Case:
    size = d.at_most(SORTED_AT_MOST).size
    x = d.index(d.between(10, 100_000_000), size) if d.chance(0.8) else d.normal((size,))
    both = {"return_inverse": True, "return_counts": True}
    case = Case(tenon.unique, [x], {}, partial(torch.unique, **both))
    return case.also_numpy(partial(np.unique, **both))
