"""Checks and times the calls of the sweep, and reports them with the worst first."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import torch
from tqdm import tqdm

import tenon
from peers.report import lead_text, table
from peers.runtimes import compiled
from peers.sweep.case import SPECS, Case, map_tensors
from peers.sweep.draw import MOST, Draw

Call = Callable[[], Any]

DRAWS = 6  # For each unit of a spec's weight.
BURST = 1e-3  # Seconds. A quick call is repeated for this long, and timed as a whole.
COMPILED_FROM = 50e-6  # Seconds. Entering a compiled function takes about this long by itself.

# The largest error that is accepted, as a share of the largest result.
TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@dataclass
class Row:
    """Times are in seconds. `peer` is the library that was fastest."""

    operator: str
    name: str
    is_dense: bool
    own: float
    peer: str
    peers: float

    @property
    def lead(self) -> float:
        return self.peers / self.own


def cases(seed: int, wanted: Callable[[str], Any], most: int = MOST) -> Iterator[tuple[str, Draw]]:
    """A label such as "Softmax.3" and a draw for each row. No draw depends on any other."""
    for operator, spec in SPECS.items():
        for number in range(spec.weight * DRAWS):
            if wanted(label := f"{operator}.{number}"):
                yield label, Draw(operator, f"{seed} {number}", most)


def _call_of_tenon(case: Case, inputs: list[Any], handle: tenon.Handle) -> Call:
    """It gets NumPy's views of the tensors, as in the other families, unless one is bf16."""
    dtypes: list[Any] = [getattr(torch, case.options.get("dtype") or "float32")]
    map_tensors(lambda x: dtypes.append(x.dtype), inputs)
    if torch.bfloat16 not in dtypes:
        inputs = map_tensors(torch.Tensor.numpy, inputs)
    return partial(case.function, *inputs, **case.options, handle=handle)


def _results(result: Any) -> list[Any]:
    parts = result if isinstance(result, tuple | list) else [result]
    return [torch.as_tensor(part) for part in parts if part is not None]


def _copy(x: Any) -> Any:
    """It keeps the strides. A broadcast tensor cannot be written, and so needs no copy."""
    if 0 in x.stride():
        return x
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(x)


def check(case: Case, handle: tenon.Handle) -> None:
    """Raises unless Tenon agrees with PyTorch in f64. Both get copies, which they may overwrite."""
    actual = _results(_call_of_tenon(case, map_tensors(_copy, case.inputs), handle)())
    precise = map_tensors(
        lambda x: x.to(torch.float64, copy=True) if x.is_floating_point() else x, case.inputs
    )
    peer = case.peers[0]
    expected = _results(peer.function(*peer.prepare(*precise)))
    dtypes = [x.dtype for x in actual]
    map_tensors(lambda x: dtypes.append(x.dtype), case.inputs)
    tolerance = max(TOLERANCES.get(dtype, 0) for dtype in dtypes)
    for number, want in enumerate(expected):
        got = actual[number].reshape(want.shape).to(want.dtype)
        if case.is_random:
            got, want = (torch.stack(torch.std_mean(x.double())) for x in (got, want))
            tolerance = 0.2
        if torch.equal(got, want):
            continue
        if not want.is_floating_point():
            raise AssertionError(f"result {number} differs")
        error = float((got - want).abs_().max() / want.abs().max())
        if not error <= tolerance:
            raise AssertionError(f"result {number} is off by {error:.1e} of its largest value")


def _seconds(call: Call, repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def _time(
    case: Case, handle: tenon.Handle, rounds: int, compiles: bool
) -> tuple[float, str, float]:
    """Tenon's time, and the fastest peer with its time."""

    def warmed(library: str, call: Call) -> tuple[str, Call, float]:
        first = _seconds(call)
        return library, call, min(_seconds(call) for _ in range(1 if first > BURST else 5))

    peers = [warmed(p.library, partial(p.function, *p.prepare(*case.inputs))) for p in case.peers]
    if compiles and case.is_fused and min(guess for *_, guess in peers) > COMPILED_FROM:
        first = case.peers[0]
        peers.append(
            warmed("torch.compile", compiled(first.function, *first.prepare(*case.inputs)))
        )
    best = min(guess for *_, guess in peers)
    contenders = [warmed("Tenon", _call_of_tenon(case, case.inputs, handle))]
    contenders += [peer for peer in peers if peer[2] < 2.5 * best]

    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds if best < 0.05 else min(rounds, 3)):
        for (_, call, guess), each in zip(contenders, times, strict=True):
            each.append(_seconds(call, max(round(BURST / guess), 1)))
    own, *others = map(median, times)
    return own, contenders[1 + others.index(min(others))][0], min(others)


def sweep(
    handle: tenon.Handle, seed: int, wanted: Callable[[str], Any], rounds: int, compiles: bool
) -> list[Row]:
    rows = []
    for label, draw in (progress := tqdm(list(cases(seed, wanted)), "sweep", unit="row")):
        progress.set_postfix_str(label)
        spec = SPECS[draw.operator]
        case = spec.draw(draw)
        name = f"{label} {case.describe()}"
        try:
            check(case, handle)
        except AssertionError as error:
            raise SystemExit(f"With seed {seed}, {name}: {error}") from None
        rows.append(Row(draw.operator, name, spec.is_dense, *_time(case, handle, rounds, compiles)))
    return sorted(rows, key=lambda row: row.lead)


def _summary_line(name: str, rows: list[Row]) -> list[str]:
    leads = [row.lead for row in rows]
    under = [str(sum(lead < limit for lead in leads)) for limit in (0.9, 0.6)]
    return [name, str(len(rows)), lead_text(geometric_mean(leads)), lead_text(min(leads)), *under]


def report(rows: list[Row], listed: int | None) -> str:
    """The worst `listed` rows, or all, and then the means of each family and of the whole."""

    def listing(title: str, some: list[Row]) -> str:
        lines = [
            [f"`{r.name}`", lead_text(r.lead), f"{r.own * 1e6:.0f}", f"{r.peers * 1e6:.0f}", r.peer]
            for r in some[:listed]
        ]
        return table([title, "Lead", "Tenon (us)", "Peer (us)", "Peer"], lines) if some else ""

    family_of = {schema.name: schema.family for schema in tenon.operators()}
    ordinary, dense = ([row for row in rows if row.is_dense == which] for which in (False, True))
    groups = {"All but dense": ordinary}
    for family in sorted({family_of[row.operator] for row in ordinary}):
        groups[family] = [row for row in ordinary if family_of[row.operator] == family]
    groups["Dense"] = dense
    header = ["Geometric means", "Rows", "Lead", "Least lead", "Under 0.9x", "Under 0.6x"]
    summary = table(header, [_summary_line(name, some) for name, some in groups.items() if some])
    parts = listing("Worst first", ordinary), listing("Dense, worst first", dense), summary
    return "\n\n".join(filter(None, parts))
