"""One row of the comparison, and how it is measured."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from peers.machine import Call, Machine


@dataclass
class Job:
    """A problem with its data in place. Every call returns the result."""

    floor_bytes: int
    preallocated: Call
    allocating: Call
    peers: list[tuple[str, Call]] = field(default_factory=list)

    def add(self, library: str, *spellings: Call) -> None:
        self.peers += [(library, call) for call in spellings]


@dataclass
class Workload:
    group: str
    name: str
    prepare: Callable[[Machine], Job]


@dataclass
class Result:
    """Medians, in seconds."""

    group: str
    name: str
    floor_bytes: int
    floor: float
    preallocated: float
    allocating: float
    peers: dict[str, float]

    @property
    def share_of_floor(self) -> float:
        return self.floor / self.preallocated

    @property
    def lead(self) -> float:
        return min(self.peers.values()) / self.preallocated

    @property
    def allocating_lead(self) -> float:
        return min(self.peers.values()) / self.allocating


def _flat(machine: Machine, result: Any) -> Any:
    parts = result if isinstance(result, tuple | list) else [result]
    return np.concatenate([machine.to_numpy(part).ravel() for part in parts])


def _fastest(machine: Machine, calls: list[Call]) -> Call:
    return min(calls, key=lambda call: min(machine.seconds(call) for _ in range(3)))


def measure(machine: Machine, workload: Workload, rounds: int) -> Result:
    job = workload.prepare(machine)
    expected = _flat(machine, job.preallocated())
    spellings = defaultdict(list)
    for library, call in [("Tenon", job.allocating), *job.peers]:
        if not np.array_equal(_flat(machine, call()), expected):
            raise AssertionError(f"{workload.name}: {library} disagrees with Tenon's other call")
        spellings[library].append(call)
    del spellings["Tenon"]

    calls = {"preallocated": job.preallocated, "allocating": job.allocating}
    calls |= {library: _fastest(machine, ways) for library, ways in spellings.items()}
    copy = _fastest(machine, machine.copies)

    # A copy before each call empties the caches, and lets the floor drift as the machine does.
    times = defaultdict(list)
    for _ in range(rounds):
        for name, call in calls.items():
            times["copy"].append(machine.seconds(copy))
            times[name].append(machine.seconds(call))
    medians = {name: median(values) for name, values in times.items()}
    floor = medians.pop("copy") * job.floor_bytes / (2 * machine.copy_bytes)
    own = medians.pop("preallocated"), medians.pop("allocating")
    return Result(workload.group, workload.name, job.floor_bytes, floor, *own, medians)
