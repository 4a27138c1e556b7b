"""The device under measurement: its arrays, its clock and its memory limit."""

import platform
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

import tenon
from peers.onednn import spin

Call = Callable[[], Any]


class Machine(ABC):
    key: str
    xp: Any  # NumPy or CuPy.
    xp_name: str
    scale: int  # Workloads are this many times their CPU size.
    line_bytes: int  # The least that memory delivers.
    patience: float = 0.25  # Seconds. A peer that takes longer is timed less often.
    handle: tenon.Handle
    unbuffered: dict[str, str]  # What lets `take` write straight into `out`.
    copy_bytes: int
    copies: list[Call]  # Ways to copy that much. The floor takes the fastest.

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

    def __init__(self, threads: int | None) -> None:
        self.handle = tenon.Handle.x86(threads, require_tuned=True)
        self.threads = self.handle.threads
        self.unbuffered = {"mode": "wrap"}
        torch.set_num_threads(self.threads)

        caches = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        largest = max((int(size.read_text().strip(" K\n")) << 10 for size in caches), default=0)
        self.copy_bytes = max(128 << 20, 4 * largest)
        src, dst = np.ones((2, self.copy_bytes), np.uint8)
        pool = ThreadPoolExecutor(self.threads)
        parts = [np.array_split(array, self.threads) for array in (dst, src)]
        self.copies = [
            lambda: list(pool.map(np.copyto, *parts)),
            lambda: self.tensor(dst).copy_(self.tensor(src)),
            # With no coordinates, a gather is a plain streaming copy.
            lambda: tenon.gather_nd(src, [], out=dst, handle=self.handle),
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
    key, xp_name, scale, line_bytes, copy_bytes = "gpu", "CuPy", 8, 32, 1 << 30

    def __init__(self) -> None:
        self.handle = tenon.Handle.cuda()
        import cupy

        self.xp, self.unbuffered = cupy, {}
        src, dst = torch.ones(2, self.copy_bytes, dtype=torch.uint8, device="cuda")
        self.copies = [lambda: dst.copy_(src)]

    def describe(self) -> str:
        return str(torch.cuda.get_device_name())

    def seconds(self, call: Call) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.copies[0]()  # While the GPU is busy with this, the host enqueues the call.
        start.record()
        call()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1e3

    def seconds_per_flop(self) -> float:
        square = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
        return self.seconds(lambda: square @ square) / (2 * 8192**3)
