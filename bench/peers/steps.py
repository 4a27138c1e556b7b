"""Training steps, each in a process: the C++ examples, PyTorch, and PyTorch on Tenon."""

import os
import re
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch
from torch.nn import functional
from tqdm import tqdm

from peers import twins
from peers.report import table

STEPS = 7
PROGRAMS = {"ResNet-18": ["fashion_resnet"], "GPT-2 124M": ["byte_gpt", __file__]}


class Run(NamedTuple):
    milliseconds: float
    megabytes: float
    output: str


def _run(command: list[str], on_gpu: bool) -> Run:
    """On the CPU, memory is the peak of the process, less what it reports having begun with."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    found = re.search(r"takes (\S+) ms.* in (\S+) MB(?:, from (\S+))?", output)
    if process.returncode or not found:
        raise SystemExit(f"{' '.join(command)} failed")
    resident = usage.ru_maxrss * 1024 / 1e6 - float(found[3] or 0)
    return Run(float(found[1]), float(found[2]) if on_gpu else resident, output)


def _profile(runs: list[Run]) -> str:
    times: dict[str, list[float]] = {}
    for run in runs:
        for name, value in re.findall(r"^  (\w+) +(\S+) ms$", run.output, re.MULTILINE):
            times.setdefault(name, []).append(float(value))
    ranked = sorted(((median(values), name) for name, values in times.items()), reverse=True)
    return ", ".join(f"{name} {value:.1f}" for value, name in ranked if value >= 0.5)


def compare(examples: Path, device: str, rounds: int, compiles: bool) -> str:
    on_gpu = device == "gpu"
    ways = ["eager", "eager, channels-last", "on Tenon", *(["compiled"] if compiles else [])]
    sections = []
    for model, (program, *data) in PROGRAMS.items():
        options = ["--size", "full", "--steps", str(STEPS), "--device", "cuda" if on_gpu else "cpu"]
        commands = {"Tenon, C++": [str(examples / program), *options, *data]}
        for way in ways:
            if "channels" not in way or model == "ResNet-18":
                commands[f"PyTorch, {way}"] = [sys.executable, "-m", __name__, model, way, device]
        runs: dict[str, list[Run]] = {name: [] for name in commands}
        for name in tqdm(list(commands) * rounds, model):
            runs[name].append(_run(commands[name], on_gpu))
        times = {name: median(run.milliseconds for run in each) for name, each in runs.items()}
        best = min(value for name, value in times.items() if "Tenon" not in name)
        rows = [
            [name, f"{value:.0f}", f"{best / value:.2f}x", f"{runs[name][0].megabytes:.0f}"]
            for name, value in times.items()
        ]
        sections += [
            table([model, "ms", "Against PyTorch's best", "Peak MB"], rows),
            f"The C++ step by operator, in ms: {_profile(runs['Tenon, C++'])}.",
        ]
    return "\n\n".join(sections)


def _time_pytorch(name: str, way: str, on_gpu: bool) -> None:
    import resource

    import tenon.torch

    torch.optim.SGD([torch.zeros(1)])  # It imports much, which is no part of a step's memory.
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    device = "cuda" if on_gpu else "cpu"
    if name == "ResNet-18":
        batch, classes = 256 if on_gpu else 16, 1000
        order = torch.contiguous_format if way == "eager" else torch.channels_last
        widths = [64, 64, 128, 128, 256, 256, 512, 512]
        model = twins.ResNet(3, classes, widths, True).to(device, memory_format=order)
        inputs = torch.randint(256, (batch, 3, 224, 224), dtype=torch.uint8)
        inputs = inputs.to(device, memory_format=order)
    else:
        classes, shape = (50304, (16, 1024)) if on_gpu else (50257, (2, 128))
        model, batch = twins.Gpt(classes, 1024, 768, 12, 12).to(device), shape[0] * shape[1]
        inputs = torch.randint(256, shape, device=device)
    labels = torch.randint(classes, (batch,), device=device)

    def forward(x: object, y: object) -> object:
        with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
            return functional.cross_entropy(model(x), y)

    step = twins.stepper(model, torch.compile(forward) if way == "compiled" else forward)
    times = []
    with tenon.torch.install(allow_winograd=True) if way == "on Tenon" else nullcontext():
        for _ in range(STEPS):
            start = time.perf_counter()
            step(inputs, labels, 1e-4).item()
            times.append(1e3 * (time.perf_counter() - start))
    peak = torch.cuda.max_memory_allocated() / 1e6 if on_gpu else 0
    print(f"A step takes {median(times)} ms in {peak} MB, from {before}")


if __name__ == "__main__":
    _time_pytorch(sys.argv[1], sys.argv[2], sys.argv[3] == "gpu")
