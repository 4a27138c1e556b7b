"""The device under measurement: its arrays, its clock and its memory limit."""

import ctypes
import platform
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import tenon
from peers import native
from peers.onednn import spin

Call = Callable[[], Any]


class Machine(ABC):
    key: str
    xp: Any  # NumPy or CuPy.
    xp_name: str
    scale: int  # Workloads are this many times their CPU size.
    line_bytes: int  # The least that memory delivers.
    patience: float = 0.25  # Seconds. A peer that takes longer is timed less often.
    compiles: bool = True  # Whether torch.compile is a peer.
    handle: tenon.Handle
    unbuffered: dict[str, str]  # What lets `take` write straight into `out`.
    probe_bytes: int

    @abstractmethod
    def probes(self, written: float, in_place: bool) -> list[Call]:
        """Ways to move `probe_bytes`, of which that share is written. The floor takes the fastest.

        With `in_place`, the lines that are written have just been read.
        """

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def seconds(self, call: Call) -> float: ...

    @abstractmethod
    def seconds_per_flop(self) -> float:
        """At the peak that it reaches just now."""

    def tensor(self, array: Any) -> Any:
        """The same memory, for PyTorch."""
        return torch.from_dlpack(array)


class Cpu(Machine):
    key, xp, xp_name, scale, line_bytes = "cpu", np, "NumPy", 1, 64

    def __init__(self, threads: int | None, max_isa: Any) -> None:
        self.handle = tenon.Handle.x86(
            threads, max_isa=max_isa, require_tuned=True, allow_winograd=True
        )
        self.threads = self.handle.threads
        self.unbuffered = {"mode": "wrap"}
        torch.set_num_threads(self.threads)

        caches = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        largest = max((int(size.read_text().strip(" K\n")) << 10 for size in caches), default=0)
        self.probe_bytes = max(256 << 20, 8 * largest)

    @cached_property
    def _probe(self) -> Callable[..., Any]:
        self._memory = np.ones(2 * self.probe_bytes + 8192, np.uint8)
        src = -(-self._memory.ctypes.data // 4096) * 4096
        # Half a page apart, loads are not mistaken for reads of the stores before them.
        pointers = map(ctypes.c_void_p, (src, src + self.probe_bytes + 2048))
        probe = native.load("memory_probe.cpp").probe
        return partial(probe, *pointers, ctypes.c_int64(self.probe_bytes))

    def probes(self, written: float, in_place: bool) -> list[Call]:
        twelfths = round(12 * written)
        plain, streaming, onto_read = range(3)
        kinds = [onto_read] if in_place and twelfths <= 6 else [plain, streaming]
        return [
            partial(self._probe, twelfths, streams, stores, self.threads)
            for streams in (1, 3, 5)
            for stores in kinds
        ]

    def describe(self) -> str:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = model[1] if model else platform.machine()
        return f"{name}, {self.handle.isa}, {self.threads} threads"

    def seconds(self, call: Call) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    def seconds_per_flop(self) -> float:
        flops = spin()
        return self.seconds(spin) / flops


class Gpu(Machine):
    key, xp_name, scale, line_bytes, probe_bytes = "gpu", "CuPy", 8, 32, 2 << 30

    def __init__(self) -> None:
        self.handle = tenon.Handle.cuda()
        import cupy

        self.xp, self.unbuffered = cupy, {}
        src, dst = torch.ones(2, self.probe_bytes // 2, dtype=torch.uint8, device="cuda")
        self._copy: Call = lambda: dst.copy_(src)

    def probes(self, written: float, in_place: bool) -> list[Call]:
        return [self._copy]  # A copy stands for every mix.

    def describe(self) -> str:
        return str(torch.cuda.get_device_name())

    def seconds(self, call: Call) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._copy()  # While the GPU is busy with this, the host enqueues the call.
        start.record()
        call()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1e3

    def seconds_per_flop(self) -> float:
        square = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
        return self.seconds(lambda: square @ square) / (2 * 8192**3)
