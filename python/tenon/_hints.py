"""Asks the extension for optional outputs."""

from typing import Literal


def asking(**wanted: bool) -> dict[str, Literal[False]]:
    """The hints for a result with a field for each of these outputs, wanted or not."""
    return {name: False for name, is_wanted in wanted.items() if not is_wanted}
