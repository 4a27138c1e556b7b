"""Specs of the operators on segments, experts and sequences."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers import spellings
from peers.sweep.case import Case, Peer, spec
from peers.sweep.draw import Draw


def _offsets(d: Draw, segments: int, rows: int) -> Any:
    counts = d.index(segments, rows).bincount(minlength=segments)
    return functional.pad(counts.cumsum(0), (1, 0))


def _edges(d: Draw) -> tuple[Any, Any]:
    """Values for the edges of a graph, and the offsets of each node's."""
    shape = d.with_batch(*d.one_of((), (d.narrow(),), (d.narrow(),), (min(d.width(), 512),)))
    nodes = max(shape[0] // d.one_of(3, 10, 30, 200), 1)
    return d.normal(shape, d.float_dtype()), _offsets(d, nodes, shape[0])


def _by_owners(function: Any) -> Peer:
    """`function` takes the segment of each row and their number, in place of the offsets."""
    return Peer("PyTorch", function, lambda *x: (*x[:-1], spellings.owners(x[-1]), len(x[-1]) - 1))


@spec("SegmentReduce")
def segment_reduce(d: Draw) -> Case:
    mode = d.one_of("sum", "mean", "max")
    peer = _by_owners(partial(spellings.by_scatter, mode=mode))
    case = Case(tenon.segment_reduce, [*_edges(d)], {"mode": mode}, peer)
    return case.also(lambda x, indptr: torch.segment_reduce(x, mode, offsets=indptr))


@spec("SegmentReduceBackward")
def segment_reduce_backward(d: Draw) -> Case:
    x, indptr = _edges(d)
    grad = d.normal((len(indptr) - 1, *x.shape[1:]), x.dtype)
    peer = _by_owners(lambda g, owner, _: g.index_select(0, owner))
    return Case(tenon.segment_reduce_backward, [grad, indptr], {"rows": len(x)}, peer)


@spec("SegmentSoftmax", "SegmentSoftmaxBackward")
def segment_softmax(d: Draw) -> Case:
    x, indptr = _edges(d)
    if not d.is_backward:
        return Case(tenon.segment_softmax, [x, indptr], {}, _by_owners(spellings.edge_softmax))
    inputs = [x, tenon.segment_softmax(d.like(x), indptr), indptr]
    peer = _by_owners(spellings.edge_softmax_backward)
    return Case(tenon.segment_softmax_backward, inputs, {}, peer)


@spec("CsrSampledMatMul")
def csr_sampled_mat_mul(d: Draw) -> Case:
    row = d.one_of((d.one_of(16, 64, 100, 256),), (d.one_of(4, 8), d.one_of(8, 16, 64)))
    entries = d.with_batch(*row)[0]
    nodes, dtype = max(entries // d.one_of(3, 10, 30), 1), d.float_dtype()
    factors = [d.normal((nodes, *row), dtype) for _ in range(2)]

    def pytorch(rows: Any, columns: Any, a: Any, b: Any) -> Any:
        return torch.linalg.vecdot(a.index_select(0, rows), b.index_select(0, columns))

    peer = Peer("PyTorch", pytorch, lambda indptr, *rest: (spellings.owners(indptr), *rest))
    inputs = [_offsets(d, nodes, entries), d.integers(nodes, (entries,)), *factors]
    return Case(tenon.csr_sampled_mat_mul, inputs, {}, peer, is_fused=True)


def _router_logits(d: Draw, tokens: int, experts: int) -> Any:
    """Those of a token are distinct, since PyTorch breaks ties as it likes."""
    return d.normal((tokens, experts)).argsort().float() / 16


@spec("MoeRoute", "MoeRouteBackward")
def moe_route(d: Draw) -> Case:
    experts, k = d.one_of((8, 2), (16, 4), (64, 8), (128, 8), (256, 8))
    logits = _router_logits(d, *d.at_most(4_000_000).with_batch(experts))
    if not d.is_backward:
        options = {"k": k, "renormalize": True}
        return Case(tenon.moe_route, [logits], options, partial(spellings.route, k=k))

    def pytorch(grad: Any, x: Any, chosen: Any) -> Any:
        gates = x.gather(1, chosen).softmax(1)
        of_chosen = gates * (grad - (grad * gates).sum(1, keepdim=True))
        return torch.zeros_like(x).scatter_(1, chosen, of_chosen)

    inputs = [d.normal((len(logits), k)), logits, logits.topk(k).indices]
    return Case(tenon.moe_route_backward, inputs, {"renormalize": True}, pytorch)


@spec("MoeCombine", "MoeCombineBackward")
def moe_combine(d: Draw) -> Case:
    tokens, k, width = d.with_batch(d.one_of(2, 2, 4, 8), d.width())
    src = d.normal((tokens * k, width), d.float_dtype())
    gates, _, order, places, _ = tenon.moe_route(_router_logits(d, tokens, 16), k=k)
    gates = gates.to(src.dtype)
    if not d.is_backward:
        return Case(tenon.moe_combine, [src, places, gates], {}, spellings.combine)
    inputs = [d.normal((tokens, width), src.dtype), src, places, order, gates]
    return Case(tenon.moe_combine_backward, inputs, {}, spellings.combine_backward)


@spec("GroupedMatrixMul", "GroupedMatrixMulBackwardWeight", is_dense=True)
def grouped_matrix_mul(d: Draw) -> Case:
    dtype, groups = d.float_dtype(), d.one_of(4, 8, 16)
    d.at_most(1_000_000 if dtype.itemsize > 2 else 50_000)
    (rows, depth), columns = d.with_batch(min(d.width(), 1024)), min(d.width(), 1024)
    a, offsets = d.normal((rows, depth), dtype), _offsets(d, groups, rows)
    if d.is_backward:
        inputs = [d.normal((rows, columns), dtype), a, offsets]
        return Case(
            tenon.grouped_matrix_mul_backward_weight, inputs, {}, spellings.grouped_gradient
        )
    inputs = [a, d.normal((groups, columns, depth), dtype).mT, offsets]
    return Case(tenon.grouped_matrix_mul, inputs, {}, spellings.grouped_product)


@spec("Rope")
def rope(d: Draw) -> Case:
    heads, dim, dtype = d.one_of(4, 8, 32), d.one_of(32, 64, 128), d.float_dtype()
    time = min(d.one_of(1, 128, 512, 2048), max(d.size // heads // dim, 1))
    x = d.normal(d.with_batch(time, heads, dim), dtype).transpose(1, 2)
    angles = d.normal((time, dim // 2), torch.promote_types(dtype, torch.float32))
    options = {"interleaved": d.chance(0.3)}
    inputs = [x, angles.cos(), angles.sin()]
    return Case(tenon.rope, inputs, options, partial(spellings.rope, **options), is_fused=True)


@spec("Sample")
def sample(d: Draw) -> Case:
    shape = d.at_most(4_000_000).with_batch(min(d.one_of(256, 32000, 50257, 128256), d.size))
    # One logit of each row is certain, so that the two libraries' draws can be compared.
    logits = d.normal(shape, d.float_dtype()).mul_(3)
    logits.scatter_(1, d.integers(shape[1], (shape[0], 1)), 60)
    filters: Any = {"top_k": d.one_of(None, 50), "top_p": d.one_of(1, 0.9)}
    return Case(tenon.sample, [logits], filters | {"seed": 0}, partial(spellings.sample, **filters))


@spec("SearchSorted")
def search_sorted(d: Draw) -> Case:
    size, length = d.at_most(2_000_000).size, d.between(4, 1_000_000)
    if d.chance(0.3):  # A distribution for each row, as in the resampling of rays.
        shape = d.with_batch(d.one_of(32, 64, 128))
        inputs = [d.normal(shape).sort().values, d.normal(shape)]
        return Case(tenon.search_sorted, inputs, {}, torch.searchsorted)
    draw: Any = d.one_of(d.normal, partial(d.integers, 1 << 30))
    case = Case(
        tenon.search_sorted, [draw((length,)).sort()[0], draw((size,))], {}, torch.searchsorted
    )
    return case.also_numpy(lambda ordered, values: ordered.searchsorted(values))


@spec("RepeatInterleave")
def repeat_interleave(d: Draw) -> Case:
    most = d.one_of(2, 8, 30)
    rows, *row = d.with_batch(*d.one_of((), (d.narrow(),), (d.width(),)))
    x = d.normal((max(2 * rows // most, 1), *row), d.float_dtype())
    inputs = [x, d.integers(most + 1, (len(x),))]
    case = Case(tenon.repeat_interleave, inputs, {}, partial(torch.repeat_interleave, dim=0))
    return case.also_numpy(lambda values, repeats: values.repeat(repeats, 0))
