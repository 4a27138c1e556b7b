"""What a call on 16 elements costs from Python, on the CPU."""

import timeit
from typing import Any

import numpy as np
import torch

import tenon

# Tenon's call, and PyTorch's quickest spelling of it.
CALLS = {
    "nonzero": ("tenon.nonzero(x)", "x.nonzero()"),
    "count_nonzero": ("tenon.count_nonzero(x)", "x.count_nonzero()"),
    "csr_nnz": ("tenon.csr_nnz(indptr, axis=1)", "indptr.diff()"),
    "gather_nd": ("tenon.gather_nd(x, column)", "x.index_select(0, index)"),
    "indexing_one_hot": ("tenon.indexing_one_hot(x, index)", "x.gather(1, column)"),
    "indexing_set_one_hot": (
        "tenon.indexing_set_one_hot(x, index, sub)",
        "x.scatter(1, column, sub)",
    ),
}


def table() -> str:
    arrays: dict[str, Any] = {
        "x": np.eye(4, dtype=np.float32),
        "index": np.array([2, 0, 3, 1]),
        "column": np.array([[2], [0], [3], [1]]),
        "sub": np.ones((4, 1), np.float32),
        "indptr": np.arange(16),
    }
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    lines = [
        "| 16 elements, microseconds | Tenon on NumPy arrays | Tenon on tensors | PyTorch |",
        "|---|--:|--:|--:|",
    ]
    for name, (ours, theirs) in CALLS.items():
        ways = (ours, arrays), (ours, tensors), (theirs, tensors)
        timers = [timeit.Timer(code, globals={"tenon": tenon, **names}) for code, names in ways]
        times = np.median([[timer.timeit(1000) * 1e3 for timer in timers] for _ in range(25)], 0)
        lines.append(f"| `{name}` | {' | '.join(f'{time:.2f}' for time in times)} |")
    return "\n".join(lines)
