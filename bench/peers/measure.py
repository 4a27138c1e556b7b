"""One row of the comparison, and how it is measured."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
import torch

from peers.machine import Call, Machine


@dataclass
class Job:
    """A problem with its data in place. Every call returns the result."""

    floor_bytes: int
    preallocated: Call
    allocating: Call
    peers: list[tuple[str, Call]] = field(default_factory=list)
    reset: Call = lambda: None  # Restores data that the calls change, before one is checked.
    tolerance: float = 0  # Of that check, relative to the largest result.
    compared: int | None = None  # How many of the results it looks at, if not all.
    flops: int = 0  # If it is given, arithmetic sets the floor, and not memory.
    updated_bytes: int = 0  # What it reads and writes back, if it works in place.

    def add(self, library: str, *spellings: Call) -> None:
        self.peers += [(library, call) for call in spellings]


@dataclass
class Workload:
    group: str
    name: str
    prepare: Callable[[Machine], Job]


class Workloads(list[Workload]):
    def __init__(self, group: str) -> None:
        self.group = group  # Of the rows that are added next.

    def add(self, name: str, prepare: Callable[..., Job], *arguments: Any) -> None:
        self.append(Workload(self.group, name, lambda machine: prepare(machine, *arguments)))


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
    flops: int = 0

    @property
    def share_of_floor(self) -> float:
        return self.floor / self.preallocated

    @property
    def lead(self) -> float:
        return min(self.peers.values()) / self.preallocated

    @property
    def allocating_lead(self) -> float:
        return min(self.peers.values()) / self.allocating


def _results(machine: Machine, job: Job, call: Call) -> list[Any]:
    job.reset()
    result = call()
    parts = result if isinstance(result, tuple | list) else [result]
    given = (x for x in parts if x is not None)
    arrays = (np.asarray(x) if isinstance(x, np.generic | int) else x for x in given)
    return [machine.tensor(array).flatten() for array in arrays]


def _agree(job: Job, actual: list[Any], expected: list[Any]) -> bool:
    if len(actual) != len(expected):  # One array, against a tuple of its rows.
        actual, expected = [torch.cat(actual)], [torch.cat(expected)]
    for part, want in zip(actual, expected, strict=True):
        got = part.to(want)
        if want.dtype == torch.uint8:  # Their difference would wrap.
            got, want = got.short(), want.short()
        if not torch.equal(got, want) and not (
            got.shape == want.shape and (got - want).abs().max() <= job.tolerance * want.abs().max()
        ):
            return False
    return True


def _fastest(machine: Machine, calls: list[Call]) -> Call:
    if len(calls) == 1:
        return calls[0]

    def best_of_three(call: Call) -> float:
        first = machine.seconds(call)
        again = (machine.seconds(call) for _ in range(2 if first < machine.patience else 0))
        return min([first, *again])

    return min(calls, key=best_of_three)


def measure(machine: Machine, workload: Workload, rounds: int) -> Result:
    job = workload.prepare(machine)
    results = _results(machine, job, job.preallocated)
    written = job.updated_bytes or sum(part.nbytes for part in results)
    expected = [part.clone() for part in results[: job.compared]]
    spellings = defaultdict(list)
    for library, call in [("Tenon", job.allocating), *job.peers]:
        if not _agree(job, _results(machine, job, call)[: job.compared], expected):
            raise AssertionError(f"{workload.name}: {library} disagrees with Tenon's other call")
        spellings[library].append(call)
    del spellings["Tenon"]

    calls = {"preallocated": job.preallocated, "allocating": job.allocating}
    calls |= {library: _fastest(machine, ways) for library, ways in spellings.items()}
    share = min(written / max(job.floor_bytes, 1), 1)
    probe = _fastest(machine, machine.probes(share, in_place=job.updated_bytes > 0))

    # A probe before each call empties the caches, and lets the floor drift as the machine does.
    times: dict[str, list[float]] = defaultdict(list)
    for round_ in range(rounds):
        for name, call in calls.items():
            # A slow peer gets three rounds, or one if another peer is far ahead of it.
            if name in spellings and round_ > 0 and sum(times[name]) > machine.patience:
                best = min(min(times[peer]) for peer in spellings)
                if round_ >= 3 or min(times[name]) > 2 * best:
                    continue
            times["probe"].append(machine.seconds(probe))
            times[name].append(machine.seconds(call))
        if job.flops:
            times["flop"].append(machine.seconds_per_flop())
    medians = {name: median(values) for name, values in times.items()}
    floor = medians.pop("probe") * job.floor_bytes / machine.probe_bytes
    if job.flops:
        floor = medians.pop("flop") * job.flops
    own = medians.pop("preallocated"), medians.pop("allocating")
    return Result(workload.group, workload.name, job.floor_bytes, floor, *own, medians, job.flops)
