"""Routes for indexing, selection and the likelihood loss."""

from typing import Any

import torch

import tenon
from tenon import Handle
from tenon.torch._table import Tensor, aten, need, need_one_dtype, new, route

_NONE, _MEAN, _SUM = range(3)


def _resized(x: Tensor, dim: int, extent: int | None) -> list[int]:
    """Its shape with another extent on one axis, or without that axis."""
    need(-x.dim() <= dim < x.dim())
    shape, dim = list(x.shape), dim % x.dim()
    shape[dim : dim + 1] = [] if extent is None else [extent]
    return shape


@route(aten.embedding.default)
def _embedding(h: Handle, weight: Tensor, index: Tensor, *_of_backward: Any) -> Tensor:
    need(weight.dim() == 2)
    out = new(weight, (*index.shape, weight.shape[1]))
    return tenon.gather(weight, index, bounds="strict", handle=h, out=out)


@route(aten.embedding_dense_backward.default)
def _embedding_backward(
    h: Handle, grad: Tensor, index: Tensor, rows: int, padding: int, by_frequency: bool
) -> Tensor:
    need(not by_frequency and grad.dim() > 0)
    out = tenon.fill(handle=h, out=new(grad, (rows, grad.shape[-1])))
    options: Any = {"padding_index": padding if padding >= 0 else None, "bounds": "strict"}
    return tenon.scatter(out, index, grad, reduction="add", **options, handle=h, out=out)


@route(aten.index_select.default)
def _index_select(h: Handle, x: Tensor, dim: int, index: Tensor) -> Tensor:
    need(index.dim() == 1)
    out = new(x, _resized(x, dim, len(index)))
    return tenon.gather(x, index, axis=dim, bounds="strict", handle=h, out=out)


@route(aten.index_add.default)
def _index_add(
    h: Handle, x: Tensor, dim: int, index: Tensor, src: Tensor, alpha: Any = 1
) -> Tensor:
    need(index.dim() == 1 and alpha == 1)
    need_one_dtype(x, src)
    options: Any = {"axis": dim, "reduction": "add", "bounds": "strict"}
    return tenon.scatter(x, index, src, **options, handle=h, out=new(x))


@route(aten.gather.default)
def _gather(h: Handle, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    out = new(x, index.shape)
    return tenon.gather_elements(x, index, axis=dim, bounds="strict", handle=h, out=out)


@route(aten.scatter_add.default)
def _scatter_add(h: Handle, x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    need_one_dtype(x, src)
    options: Any = {"axis": dim, "reduction": "add", "bounds": "strict"}
    return tenon.scatter_elements(x, index, src, **options, handle=h, out=new(x))


@route(aten.nonzero.default)
def _nonzero(h: Handle, x: Tensor) -> Tensor:
    need(x.dim() > 0)
    count = int(tenon.count_nonzero(x, handle=h))
    out = new(x, (x.dim(), count), torch.int64).T
    tenon.nonzero(x, capacity=count, handle=h, out=(out.T, None))
    return out


@route(aten.masked_select.default)
def _masked_select(h: Handle, x: Tensor, mask: Tensor) -> Tensor:
    need(mask.dtype == torch.bool and mask.shape == x.shape)
    out = new(x, (int(tenon.count_nonzero(mask, handle=h)),))
    tenon.cond_take(x, mask, capacity=len(out), handle=h, out=(out, None))
    return out


@route(aten.topk.default)
def _topk(
    h: Handle, x: Tensor, k: int, dim: int = -1, largest: bool = True, _sorted: bool = True
) -> Any:
    need(k >= 0 and x.dtype != torch.bool)
    shape = _resized(x, dim, k)
    out = new(x, shape), new(x, shape, torch.int64)
    return tuple(tenon.top_k(x, k=k, axis=dim, largest=largest, handle=h, out=out))


@route(aten.sort.default, aten.sort.stable)
def _sort(h: Handle, x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    need(x.is_contiguous())
    out = new(x), new(x, dtype=torch.int64)
    return tuple(tenon.sort(x, axis=dim, descending=descending, handle=h, out=out))


def _extreme(function: Any) -> Any:
    def find(h: Handle, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        need(x.dtype != torch.bool and (dim is not None or not keepdim))
        x, dim = (x.reshape(-1), 0) if dim is None else (x, dim)
        out = new(x, _resized(x, dim, 1 if keepdim else None), torch.int64)
        return function(x, axis=dim, keepdims=keepdim, handle=h, out=out)

    return find


route(aten.argmax.default)(_extreme(tenon.argmax))
route(aten.argmin.default)(_extreme(tenon.argmin))


@route(aten.cumsum.default)
def _cumsum(h: Handle, x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    need(dtype is None)
    out = new(x, dtype=x.dtype if x.is_floating_point() else torch.int64)
    return tenon.cumsum(x, axis=dim, handle=h, out=out)


def _counted(h: Handle, x: Tensor, labels: Tensor, weight: Tensor | None, ignored: int) -> Any:
    """Which labels count, and the labels with 0 for the others."""
    need(weight is None and x.dim() == 2 and x.is_floating_point() and labels.dtype == torch.int64)
    counted = tenon.elemwise(labels, ignored, mode="not_equal", handle=h)
    return counted, tenon.elemwise(counted, labels, 0, mode="where", handle=h)


@route(aten.nll_loss_forward.default)
def _nll_loss(
    h: Handle, x: Tensor, labels: Tensor, weight: Tensor, reduction: int, ignored: int
) -> Any:
    counted, labels = _counted(h, x, labels, weight, ignored)
    picked = tenon.indexing_one_hot(x, labels, bounds="strict", handle=h)[:, 0]
    losses = torch.where(counted, -picked, 0)
    if reduction == _NONE:
        return losses, x.new_zeros(())
    count = counted.sum()
    total = losses.sum(dtype=torch.promote_types(x.dtype, torch.float32))
    return (total / count if reduction == _MEAN else total).to(x.dtype), count.to(x.dtype)


@route(aten.nll_loss_backward.default)
def _nll_loss_backward(
    h: Handle,
    grad: Tensor,
    x: Tensor,
    labels: Tensor,
    weight: Tensor,
    reduction: int,
    ignored: int,
    count: Tensor,
) -> Tensor:
    counted, labels = _counted(h, x, labels, weight, ignored)
    each = torch.where(counted, -grad / count if reduction == _MEAN else -grad, 0)
    out = tenon.fill(handle=h, out=new(x))
    return tenon.indexing_set_one_hot(
        out, labels, each[:, None], bounds="strict", handle=h, out=out
    )
