"""Holds kernels to the expectations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sass_reader.expectations import BUDGET, STACK_SHARE, MemoryBound
from sass_reader.kernels import Kernel, Resources
from sass_reader.loops import Count, Flow, Route


@dataclass
class Reading:
    """All that is reported of a kernel."""

    name: str
    resources: Resources
    spills: bool
    occupancy: float | None
    load: int
    store: int
    count: Count | None
    counts: dict[MemoryBound, Count | None] = field(default_factory=dict)  # For each of its rows.


def measure(kernel: Kernel, expected: Sequence[MemoryBound]) -> Reading:
    flow = Flow(kernel)
    rows = [row for row in expected if re.fullmatch(row.kernels, kernel.name)]
    return Reading(
        kernel.name,
        kernel.resources,
        kernel.spills,
        kernel.occupancy,
        flow.widest_load,
        flow.widest_store,
        flow.count(Route()),
        {row: flow.count(row.route) if row.count else None for row in rows},
    )


def faults_of(reading: Reading) -> list[str]:
    faults = ["spills registers"] if reading.spills and reading.counts else []
    for row, count in reading.counts.items():
        if reading.load < row.load:
            faults.append(f"loads at most {reading.load} bytes at once, not {row.load}")
        if reading.store < row.store:
            faults.append(f"stores at most {reading.store} bytes at once, not {row.store}")
        if row.count and count is None:
            faults.append(f"has no path through its main loop for {row.work}")
        elif row.count and (instructions := getattr(count, row.count)) > BUDGET:
            faults.append(f"takes {instructions} instructions for {row.work}, over {BUDGET}")
    return [f"{reading.name} {fault}" for fault in dict.fromkeys(faults)]


def faults_of_library(readings: Sequence[Reading], expected: Sequence[MemoryBound]) -> list[str]:
    """Those that can only be judged with every kernel at hand."""
    matched = {row for reading in readings for row in reading.counts}
    faults = [f"no kernel is called {row.kernels}" for row in expected if row not in matched]
    stacked = sum(reading.resources.stack > 0 for reading in readings)
    if stacked > STACK_SHARE * len(readings):
        faults.append(f"{stacked} of {len(readings)} kernels use the stack, over {STACK_SHARE:.0%}")
    return faults
