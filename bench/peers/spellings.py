"""How PyTorch's users write the operators that it lacks, for the sweep and the tables alike."""

from itertools import pairwise
from typing import Any

import torch
from torch.nn import functional

Tensor = Any


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = (a * cos - b * sin).to(x.dtype), (a * sin + b * cos).to(x.dtype)
    return torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)


def _spans(offsets: Tensor) -> list[slice]:
    return [slice(*pair) for pair in pairwise(offsets.tolist())]


def grouped_product(a: Tensor, b: Tensor, offsets: Tensor) -> Tensor:
    result = a.new_empty(len(a), b.shape[2])
    for rows, weight in zip(_spans(offsets), b, strict=True):
        torch.mm(a[rows], weight, out=result[rows])
    return result


def grouped_gradient(grad: Tensor, a: Tensor, offsets: Tensor) -> Tensor:
    result = a.new_empty(len(offsets) - 1, a.shape[1], grad.shape[1])
    for rows, gradient in zip(_spans(offsets), result, strict=True):
        torch.mm(a[rows].T, grad[rows], out=gradient)
    return result


def attend_by_document(q: Tensor, k: Tensor, v: Tensor, offsets: Tensor) -> Tensor:
    attend = functional.scaled_dot_product_attention
    parts = (
        attend(*(x[:, :, rows] for x in (q, k, v)), is_causal=True) for rows in _spans(offsets)
    )
    return torch.cat(list(parts), 2)


def route(logits: Tensor, k: int) -> tuple[Tensor, ...]:
    """The results of `moe_route`, with renormalised gates."""
    chosen, experts = logits.topk(k)
    order = experts.flatten().argsort(stable=True)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order)))
    counts = experts.flatten().bincount(minlength=logits.shape[1])
    offsets = functional.pad(counts.cumsum(0), (1, 0))
    return chosen.softmax(1), experts, order // k, places.view_as(experts), offsets


def combine(src: Tensor, places: Tensor, gates: Tensor) -> Tensor:
    return functional.embedding_bag(places, src, mode="sum", per_sample_weights=gates.to(src.dtype))


def combine_backward(
    grad: Tensor, src: Tensor, places: Tensor, tokens: Tensor, gates: Tensor
) -> tuple[Tensor, Tensor]:
    by_place = gates.new_empty(len(src)).index_copy_(0, places.flatten(), gates.flatten())
    rows = grad.index_select(0, tokens)
    return rows * by_place.to(src.dtype)[:, None], torch.linalg.vecdot(rows, src)[places]


def owners(indptr: Tensor) -> Tensor:
    """The segment of each row, which is what PyTorch Geometric works with."""
    return torch.repeat_interleave(indptr.diff())


def by_scatter(x: Tensor, owner: Tensor, count: int, mode: str) -> Tensor:
    index = owner.view(-1, *[1] * (x.dim() - 1)).expand_as(x)
    zeros = x.new_zeros(count, *x.shape[1:])
    if mode in ("max", "min"):
        return zeros.scatter_reduce_(0, index, x, f"a{mode}", include_self=False)
    sums = zeros.scatter_add_(0, index, x)
    if mode == "sum":
        return sums
    return sums / owner.bincount(minlength=count).clamp_(1).view(-1, *[1] * (x.dim() - 1))


def edge_softmax(x: Tensor, owner: Tensor, count: int) -> Tensor:
    terms = (x - by_scatter(x, owner, count, "max").index_select(0, owner)).exp_()
    return terms / by_scatter(terms, owner, count, "sum").index_select(0, owner)


def edge_softmax_backward(grad: Tensor, y: Tensor, owner: Tensor, count: int) -> Tensor:
    return y * (grad - by_scatter(grad * y, owner, count, "sum").index_select(0, owner))


def sample(logits: Tensor, top_k: int | None, top_p: float) -> Tensor:
    """With a `top_k`, it sorts only what that keeps."""
    if top_k is None and top_p == 1:
        return logits.float().softmax(-1).multinomial(1)[:, 0]
    values, index = logits.topk(top_k) if top_k else logits.sort(descending=True)
    chances = values.float().softmax(-1)
    chances.masked_fill_(chances.cumsum(-1) - chances >= top_p, 0)
    return index.gather(1, chances.multinomial(1))[:, 0]


def linear_loss(src: Tensor, weight: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
    leaves = [x.detach().requires_grad_() for x in (src, weight)]
    loss = functional.cross_entropy(functional.linear(*leaves), labels)
    return loss.detach(), *torch.autograd.grad(loss, leaves)


def sparse_step(method: str, rate: float, *tensors: Tensor) -> Tensor:
    """The first step, in place. The tensors are the table, its state, the index and the rows."""
    table, *state, index, rows = tensors
    if method == "sgd":
        return table.index_add_(0, index, rows, alpha=-rate)
    named, inverse = index.unique(return_inverse=True)
    g = rows.new_zeros(len(named), rows.shape[1]).index_add_(0, inverse, rows)
    old = [each.index_select(0, named) for each in state]
    if method == "adagrad":
        new = [old[0].addcmul_(g, g)]
        change = g.div_(new[0].sqrt().add_(1e-10))
    else:
        new = [old[0].lerp_(g, 0.1), old[1].mul_(0.999).addcmul_(g, g, value=0.001)]
        change = (new[0] * (0.001**0.5 / 0.1)).div_(new[1].sqrt().add_(1e-8))
    for each, values in zip(state, new, strict=True):
        each.index_copy_(0, named, values)
    return table.index_add_(0, named, change, alpha=-rate)


def lamb_step(rate: float, *lists: list[Tensor]) -> list[Tensor]:
    """The first step, in place, with Tenon's defaults."""
    weights, grads, momenta, variances = lists
    for w, g, m, v in zip(weights, grads, momenta, variances, strict=True):
        m.lerp_(g, 0.1)
        v.mul_(0.999).addcmul_(g, g, value=0.001)
        update = (m * 10).div_((v * 1000).sqrt_().add_(1e-6)).add_(w, alpha=0.01)
        w.sub_(update.mul_(rate * w.norm() / update.norm()))
    return weights


def adamw_step_at_random(rate: float, *lists: list[Tensor]) -> list[Tensor]:
    """The first step, in place, with stochastic rounding of everything to bf16."""
    for tensors in zip(*lists, strict=True):
        w, g, m, v = (x.float() for x in tensors)
        m, v = m.lerp(g, 0.1), v.lerp(g * g, 0.001)
        w = w - rate * (0.01 * w + m * 10 / ((v * 1000).sqrt() + 1e-8))
        noise = torch.randint(1 << 16, w.shape, dtype=torch.int32)
        for target, values in zip((tensors[0], *tensors[2:]), (w, m, v), strict=True):
            target.copy_(((values.view(torch.int32) + noise) & -(1 << 16)).view(torch.float32))
    return lists[0]
