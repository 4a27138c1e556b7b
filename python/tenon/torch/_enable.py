"""`enable`, which routes the calls of one thread and counts all of them."""

import warnings
from collections import Counter
from collections.abc import Iterable

from torch.utils._python_dispatch import TorchDispatchMode

from tenon.torch._build import BuildError
from tenon.torch._shim import chosen, rows, shim, spelled

# The gradients of `index_select` and `gather` call these in place. A Log's released names for those
# calls are without the underscore.
_RELEASED_NAMES = {"index_add_": "index_add", "scatter_add_": "scatter_add"}


# The base class is part of the released API. A Log is never pushed as a mode, since a mode sends
# every call through Python, and stops `torch.compile` and the higher-order operators.
class Log(TorchDispatchMode):  # type: ignore[misc]
    """Counts calls by the name of their operator, until `disable` or the end of its `with`."""

    def __init__(self, only: frozenset[str]) -> None:
        super().__init__()
        self._only = only | {name for name, known in _RELEASED_NAMES.items() if known in only}
        self._routed: Counter[str] = Counter()
        self._fallbacks: Counter[str] = Counter()
        self._number: int | None = None  # The shim's name for it, while it is enabled.
        self._has_warned = False

    @property
    def routed(self) -> Counter[str]:
        """The calls that Tenon ran."""
        self._collect_counts()
        return self._routed

    @property
    def fallbacks(self) -> Counter[str]:
        """All other calls, those of operators without a route too."""
        self._collect_counts()
        return self._fallbacks

    def __enter__(self) -> "Log":
        if self._number is None and not self._has_warned:
            try:
                self._number = shim().tenon_torch_open_log(spelled(self._only))
            except BuildError as error:
                self._has_warned = True
                warnings.warn(f"PyTorch's own kernels will run. {error}", RuntimeWarning, 3)
        return self

    def __exit__(self, *exception: object) -> None:
        self.disable()

    def disable(self) -> None:
        if self._number is not None:
            self._collect_counts()
            shim().tenon_torch_close_log(self._number)
            self._number = None

    def _collect_counts(self) -> None:
        if self._number is not None:
            for name, routed, others in rows(shim().tenon_torch_take_logged_counts(self._number)):
                self._routed += Counter({_RELEASED_NAMES.get(name, name): int(routed)})
                self._fallbacks += Counter({name: int(others)})


def enable(only: Iterable[str] | None = None) -> Log:
    """Routes this thread's ATen calls, and their backward passes, to Tenon from now on.

    It is for tests, and for seeing what a model calls: small calls are routed too, and counting
    every call takes time. For speed, use `install`.

    `only` restricts that to some of `OPERATORS`. The result counts the calls, and ends the routing
    by `disable()` or as a context manager.

    >>> import torch
    >>> with enable(only=["mm"]) as log:
    ...     _ = torch.ones(2, 2) @ torch.ones(2, 2)
    >>> log.routed
    Counter({'mm': 1})
    """
    return Log(chosen(only)).__enter__()
