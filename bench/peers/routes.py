"""The sweep's calls as PyTorch spells them, stock and under `tenon.torch.install`.

It shows where a route is taken and loses, and so where the shim's rules of size must change. With
`always`, it also shows what those rules now leave to PyTorch.
"""

import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import torch
from tqdm import tqdm

import tenon.torch
from peers.report import lead_text, table
from peers.sweep.case import SPECS
from peers.sweep.run import BURST, cases

Call = Callable[[], Any]


class Row(NamedTuple):
    lead: float
    name: str
    stock: float
    routed: str  # The operators that were.


def _seconds(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def time_both(call: Call, rounds: int, always: bool = False) -> tuple[float, float, str]:
    """The seconds of a call by itself and under the routes, and the operators that were routed."""
    install = partial(tenon.torch.install, allow_winograd=True, always=always)
    with install() as routes:
        call()
    guess = min(_seconds(call, 1) for _ in range(2))
    repeats = max(round(BURST / guess), 1)
    stock, routed = [], []
    for _ in range(rounds if guess < 0.02 else min(rounds, 3)):
        stock.append(_seconds(call, repeats))
        with install():
            routed.append(_seconds(call, repeats))
    return median(stock), median(routed), " ".join(routes.routed)


def _declined_calls() -> str:
    x, image = torch.ones(4, 4), torch.ones(1, 2, 4, 4)
    calls: dict[str, Call] = {
        "x + x": lambda: x + x,
        "x @ x": lambda: x @ x,
        "x.softmax(0)": lambda: x.softmax(0),
        "torch.cat([x, x])": lambda: torch.cat([x, x]),
        "torch.conv2d(image, image)": lambda: torch.conv2d(image, image),
    }
    rows = []
    for name, call in calls.items():
        stock, routed, _ = time_both(call, 101)
        rows.append([f"`{name}`", f"{stock * 1e6:.2f}", f"{(routed - stock) * 1e6:+.2f}"])
    return table(["A declined call, on 4 x 4 (us)", "Stock", "With Tenon"], rows)


def compare(
    seed: int, wanted: Callable[[str], Any], rounds: int, always: bool, listed: int | None
) -> str:
    rows = []
    for label, draw in tqdm(list(cases(seed, wanted)), "routes", unit="row"):
        case = SPECS[draw.operator].draw(draw)
        peer = case.peers[0]
        call = partial(peer.function, *peer.prepare(*case.inputs))
        stock, routed, operators = time_both(call, rounds, always)
        if operators:
            rows.append(Row(stock / routed, f"{label} {case.describe()}", stock, operators))
    if not rows:
        return _declined_calls()
    rows.sort()
    summary = (
        f"{len(rows)} calls were routed, with a lead of "
        f"{geometric_mean(row.lead for row in rows):.1f}x as a geometric mean. "
        f"Of those, {sum(row.lead < 0.9 for row in rows)} were under 0.9x."
    )
    lines = [
        [f"`{row.name}`", lead_text(row.lead), f"{row.stock * 1e6:.0f}", row.routed]
        for row in rows[:listed]
    ]
    worst = table(["Worst first", "Lead", "Stock (us)", "Routed"], lines)
    return "\n\n".join([summary, worst, _declined_calls()])
