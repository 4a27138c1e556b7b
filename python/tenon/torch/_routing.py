"""The dispatch mode that offers each ATen call to the table."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tenon
from tenon.torch import _dense, _indexing, _norms  # noqa: F401  They fill the table.
from tenon.torch._switches import GpuOptions, gpu_options
from tenon.torch._table import ROUTES, Declined

OPERATORS = frozenset(op.overloadpacket.__name__ for op in ROUTES)
"""The names of the ATen operators that have a route."""


@cache
def _cpu_handle(threads: int) -> tenon.Handle:
    return tenon.Handle.x86(threads, require_tuned=True)


@cache
def _gpu_handle(device: int, options: GpuOptions) -> tenon.Handle:
    return tenon.Handle.cuda(device, **options._asdict())


def _handle_for(name: str, arguments: tuple[Any, ...]) -> tenon.Handle:
    device = _device_of(arguments)
    if device.type == "cpu":
        return _cpu_handle(torch.get_num_threads())
    first = next(x for x in arguments if isinstance(x, torch.Tensor))
    return _gpu_handle(device.index, gpu_options(name, first.dtype))


def _device_of(arguments: Iterable[Any]) -> Any:
    """That of the tensors, if they are all ordinary and the first is not empty."""
    devices: set[Any] = set()
    for x in arguments:
        if isinstance(x, torch.Tensor):
            if type(x) not in (torch.Tensor, torch.nn.Parameter) or x.layout != torch.strided:
                raise Declined
            if x.is_nested or (not devices and x.numel() == 0):
                raise Declined
            devices.add(x.device)
    if len(devices) != 1 or (device := devices.pop()).type not in ("cpu", "cuda"):
        raise Declined
    return device


def _aligned(x: Any) -> Any:
    """Weights that are mapped from a file can lie at any address. Those are copied."""
    return x.clone() if isinstance(x, torch.Tensor) and x.data_ptr() % x.element_size() else x


class Log(TorchDispatchMode):  # type: ignore[misc]
    """Counts calls by the name of their operator, until `disable` or the end of its `with`."""

    def __init__(self, only: frozenset[str]) -> None:
        super().__init__()
        self.routed: Counter[str] = Counter()
        self.fallbacks: Counter[str] = Counter()
        self._routes = {op: f for op, f in ROUTES.items() if op.overloadpacket.__name__ in only}
        self._enabled = False

    def __enter__(self) -> "Log":
        if not self._enabled:
            super().__enter__()
            self._enabled = True
        return self

    def __exit__(self, *exception: object) -> None:
        self.disable()

    def disable(self) -> None:
        if self._enabled:
            self._enabled = False
            super().__exit__(None, None, None)

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if route := self._routes.get(op):
            try:
                handle = _handle_for(name, (*args, *kwargs.values()))
                with torch.no_grad():
                    # A copy of the running statistics would take their update with it.
                    given = args if name.endswith("batch_norm") else map(_aligned, args)
                    result = route(handle, *given, **kwargs)
            except (Declined, tenon.LayoutError, tenon.UnsupportedError):
                pass  # Nothing was written. PyTorch gives the result, or else its own error.
            except tenon.IndexError:
                if any(isinstance(x, torch.Tensor) and x.is_cuda for x in args):
                    raise  # It is that of an earlier call.
            else:
                self.routed[name] += 1
                return result
        self.fallbacks[name] += 1
        return op(*args, **kwargs)


def enable(only: Iterable[str] | None = None) -> Log:
    """Routes this thread's ATen calls, and their backward passes, to Tenon from now on.

    `only` restricts that to some of `OPERATORS`. The result counts the calls, and ends the routing
    by `disable()` or as a context manager.

    >>> with enable(only=["mm"]) as log:
    ...     _ = torch.ones(2, 2) @ torch.ones(2, 2)
    >>> log.routed
    Counter({'mm': 1})
    """
    names = OPERATORS if only is None else frozenset([only] if isinstance(only, str) else only)
    if unknown := sorted(names - OPERATORS):
        raise ValueError(f"only names {unknown}, which are not among {sorted(OPERATORS)}")
    return Log(names).__enter__()
