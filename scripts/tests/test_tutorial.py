"""The tutorial's listings are the files of the example, which CI builds and runs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_listing_is_in_the_example() -> None:
    page = (ROOT / "docs/own-operator.md").read_text()
    listings = re.findall(r"Write `([^`]+)`.*?```[\w+]+\n(.*?)```", page, re.DOTALL)
    assert len(listings) == 4
    for name, listing in listings:
        assert listing in (ROOT / "examples/own_operator" / name).read_text(), name
