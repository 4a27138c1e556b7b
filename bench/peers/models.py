"""The models of the zoo, trained by stock PyTorch and under `tenon.torch.install`.

Each measurement has a process of its own, which is this module with the name of a function and its
arguments. It prints its result as JSON.
"""

import copy
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import geometric_mean, median
from typing import Any

import torch
from tqdm import tqdm

import tenon.torch
from peers import zoo
from peers.report import table

STEPS = 4  # From the same weights each time. The first is not timed.
NEW_TOKENS = 48
WAYS = ("stock", "routed")
# Two runs of one model drift apart by rounding. Over so few steps, more than this is a fault.
MOST_LOSS_DIFFERENCE = 2e-3
# A detector ranks boxes, so rounding changes which of them it learns from. Such a model is held
# against its drift: how far stock PyTorch's own losses move when the weights change by this share.
NUDGE = 1e-6
MOST_DRIFTS = 4


def _under(way: str) -> AbstractContextManager[Any]:
    return tenon.torch.install(allow_winograd=True) if way == "routed" else nullcontext()


def _train(model: Any, loss_of: Callable[[], Any]) -> tuple[list[float], list[float]]:
    """The seconds and the loss of each step."""
    torch.manual_seed(1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    seconds, losses = [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    return seconds, losses


def _difference(first: list[float], second: list[float]) -> float:
    return max(abs(b / a - 1) for a, b in zip(first, second, strict=True))


def time_steps(name: str, compiles: bool, rounds: int) -> dict[str, float]:
    model, loss_of = zoo.MODELS[name]()
    weights = copy.deepcopy(model.state_dict())
    net = torch.compile(model) if compiles else model
    seconds: dict[str, list[float]] = {way: [] for way in WAYS}
    curves = {}
    for way in WAYS * rounds:
        model.load_state_dict(weights)
        with _under(way):
            each, curves[way] = _train(model, lambda: loss_of(net))
        seconds[way] += each[1:]
    difference, drift = _difference(*curves.values()), 0.0
    if not difference <= MOST_LOSS_DIFFERENCE:
        model.load_state_dict(weights)
        for weight in model.parameters():
            weight.detach().mul_(1 + NUDGE * torch.randn_like(weight))
        drift = _difference(curves["stock"], _train(model, lambda: loss_of(net))[1])
        if not difference <= MOST_DRIFTS * drift:
            raise SystemExit(f"The losses differ by {difference:.1e}, and drift by {drift:.1e}.")
    times = {way: median(each) for way, each in seconds.items()}
    return {**times, "difference": difference, "drift": drift}


def peak_megabytes(name: str, way: str) -> float:
    """Of the whole process."""
    with _under(way):
        model, loss_of = zoo.MODELS[name]()
        _train(model, lambda: loss_of(model))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def time_generation(dtype: str, rounds: int) -> dict[str, float]:
    """The seconds for each new token."""
    model = zoo.decoder()[0].to(getattr(torch, dtype)).eval()
    prompt = torch.randint(1000, (1, 32))
    options = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "pad_token_id": 0}
    seconds: dict[str, list[float]] = {way: [] for way in WAYS}
    for way in WAYS * (1 + 3 * rounds):
        with _under(way):
            start = time.perf_counter()
            model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)
            seconds[way].append((time.perf_counter() - start) / NEW_TOKENS)
    return {way: median(each[1:]) for way, each in seconds.items()}


def _in_process(function: Callable[..., Any], *arguments: Any) -> Any:
    command = [sys.executable, "-m", __name__, function.__name__, json.dumps(arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{function.__name__}{arguments} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def _lead(times: dict[str, float]) -> float:
    return times["stock"] / times["routed"]


def _cells(times: dict[str, float]) -> list[str]:
    lead = f"{_lead(times):.2f}x"
    milliseconds = [f"{1e3 * times[way]:.{0 if times[way] > 0.05 else 2}f}" for way in WAYS]
    return [*milliseconds, lead if _lead(times) >= 1 else f"**{lead}**"]


def compare(wanted: Callable[[str], Any], rounds: int, compiles: bool) -> str:
    modes = [False, True] if compiles else [False]
    rows, results = [], []
    for name in tqdm(list(filter(wanted, zoo.MODELS)), "models"):
        results.append([_in_process(time_steps, name, mode, rounds) for mode in modes])
        difference, drift = max((times["difference"], times["drift"]) for times in results[-1])
        losses = f"{difference:.0e}" + (f", with a drift of {drift:.0e}" if drift else "")
        stock, routed = (_in_process(peak_megabytes, name, way) for way in WAYS)
        cells = [cell for times in results[-1] for cell in _cells(times)]
        rows.append([name, *cells, f"{routed / stock - 1:+.0%}", losses])
        tqdm.write(" | ".join(rows[-1]), file=sys.stderr)

    tables = []
    if rows:
        means = [geometric_mean(map(_lead, column)) for column in zip(*results, strict=True)]
        rows.append(["Geometric mean", *(x for m in means for x in ("", "", f"{m:.2f}x")), "", ""])
        kinds = ["Eager", "Compiled"][: len(modes)]
        header = [x for kind in kinds for x in (kind, "With Tenon", "Lead")]
        tables.append(table(["A step (ms)", *header, "Peak memory", "Losses differ by"], rows))
    if wanted("generate"):
        dtypes = "float32", "bfloat16"
        rows = [[x, *_cells(_in_process(time_generation, x, rounds))] for x in dtypes]
        tables.append(table(["A token of `generate()` (ms)", "Eager", "With Tenon", "Lead"], rows))
    return "\n\n".join(tables)


if __name__ == "__main__":
    torch.manual_seed(0)
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
