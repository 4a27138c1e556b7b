"""Directs results to the inputs that they replace."""

from typing import Any

from tenon._errors import LayoutError
from tenon._typing import Outputs


def writing_to(op: str, out: Outputs, *targets: Any, results: int = 0) -> tuple[Any, ...]:
    """`out` with `targets` merged in. There is a target or None for each result, or for
    the first few if `results` says how many there are."""
    targets += (None,) * (results - len(targets))
    given = out if isinstance(out, tuple) else (out, *[None] * (len(targets) - 1))
    if len(given) != len(targets):
        return given  # The extension refuses it, in its usual words.
    pairs = list(zip(given, targets, strict=True))
    for position, (array, target) in enumerate(pairs):
        if array is not None and target is not None:
            raise LayoutError(f"{op}: out[{position}] must be None, as that is updated in place")
    return tuple(target if array is None else array for array, target in pairs)
