"""The table of routes, and what they share.

A route takes a handle and then its ATen operator's arguments. It returns what PyTorch would, in
PyTorch's own memory and strides, or raises before it has changed an argument.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import torch

Tensor: TypeAlias = Any
Route = TypeVar("Route", bound=Callable[..., Any])

aten = torch.ops.aten
ROUTES: dict[Any, Callable[..., Any]] = {}


class Declined(Exception):
    """The call is left to PyTorch."""


def need(condition: object) -> None:
    if not condition:
        raise Declined


def route(*ops: Any) -> Callable[[Route], Route]:
    def add(function: Route) -> Route:
        ROUTES.update(dict.fromkeys(ops, function))
        return function

    return add


def need_one_dtype(first: Tensor, *others: Tensor | None) -> None:
    """Tenon would take some mixtures that PyTorch refuses."""
    need(all(x is None or x.dtype == first.dtype for x in others))


def new(like: Tensor, shape: Any = None, dtype: Any = None) -> Tensor:
    """Row-major."""
    return like.new_empty(like.shape if shape is None else shape, dtype=dtype)


def is_channels_last(x: Tensor) -> bool:
    """As PyTorch's kernels judge it, which for axes of extent 1 depends on their strides."""
    return bool(torch._prims_common.suggest_memory_format(x) != torch.contiguous_format)


def new_image(like: Tensor, shape: Any = None, dtype: Any = None, *, also: Tensor = None) -> Tensor:
    """Channels-last if `like` or `also` is."""
    order = torch.contiguous_format
    if is_channels_last(like) or (also is not None and is_channels_last(also)):
        order = torch.channels_last if like.dim() == 4 else torch.channels_last_3d
    shape = like.shape if shape is None else shape
    return torch.empty(shape, dtype=dtype or like.dtype, device=like.device, memory_format=order)


def wide(dtype: Any) -> Any:
    return torch.promote_types(dtype, torch.float32)
