"""`install`, which routes the calls of the whole process."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable

from tenon.torch._shim import chosen, rows, shim, spelled

_lock = threading.RLock()
_in_force: list["Routes"] = []  # The last of them decides, and gets the counts.


def _collect_counts() -> None:
    with _lock:
        for name, count, reason in rows(shim().tenon_torch_take_installed_counts()):
            if _in_force:
                _in_force[-1]._count(name, int(count), reason)


def _apply_latest() -> None:
    settings = _in_force[-1]._settings if _in_force else (b"", False, False)
    shim().tenon_torch_install(*settings)


class Routes:
    """What `install` gives. It counts calls until `remove`, or until the end of its `with`.

    Printing it gives a table of the operators, with the calls that were routed and the reasons for
    which the others were declined.
    """

    def __init__(self, only: frozenset[str], always: bool, allow_winograd: bool) -> None:
        self._settings = spelled(only), always, allow_winograd
        self._routed: Counter[str] = Counter()
        self._declined: Counter[str] = Counter()
        self._reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)

    @property
    def routed(self) -> Counter[str]:
        """The calls that Tenon ran, by the name of their operator."""
        _collect_counts()
        return self._routed

    @property
    def declined(self) -> Counter[str]:
        """The calls of operators with a route that were left to PyTorch."""
        _collect_counts()
        return self._declined

    def remove(self) -> None:
        """Gives the calls back to PyTorch, or to an earlier `install` that is still in force."""
        with _lock:
            if self in _in_force:
                _collect_counts()
                _in_force.remove(self)
                _apply_latest()

    def __enter__(self) -> "Routes":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        routed, declined = self.routed, self.declined
        names = sorted(routed | declined, key=lambda name: (-routed[name], -declined[name], name))
        width = max(map(len, ["operator", *names]))
        lines = [f"{'operator':{width}}    routed  declined  because"]
        for name in names:
            reasons = self._reasons[name].most_common() if declined[name] else []
            because = "; ".join(f"{why} ({n})" if len(reasons) > 1 else why for why, n in reasons)
            lines.append(f"{name:{width}}  {routed[name]:8}  {declined[name]:8}  {because}".strip())
        return "\n".join(lines)

    def _count(self, name: str, count: int, reason: str) -> None:
        if reason:
            self._declined[name] += count
            self._reasons[name][reason] += count
        else:
            self._routed[name] += count


def install(
    only: Iterable[str] | None = None, *, allow_winograd: bool = False, always: bool = False
) -> Routes:
    """Routes PyTorch's operators to Tenon from now on, in every thread of this process.

    `only` restricts that to some of `OPERATORS`. `allow_winograd` is as for `Handle.x86`. A route
    declines the calls that PyTorch runs as fast, such as small ones, unless `always` is set.
    Random numbers stay PyTorch's unless `only` names some of `RANDOM_OPERATORS`.

    The first call compiles the routes for the PyTorch that is installed, and raises `BuildError`
    if it cannot.

    >>> import torch
    >>> with install(only=["mm"]) as routes:
    ...     _ = torch.ones(4, 256) @ torch.ones(256, 256)
    ...     _ = torch.ones(2, 2) @ torch.ones(2, 2)
    >>> print(routes)
    operator    routed  declined  because
    mm               1         1  PyTorch is as fast
    """
    routes = Routes(chosen(only), always, allow_winograd)
    with _lock:
        _collect_counts()
        _in_force.append(routes)
        _apply_latest()
    return routes
