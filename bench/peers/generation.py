"""What a decoder does for each token that it generates. Reading memory bounds these rows."""

from functools import partial

import torch
from torch.nn import functional

import tenon
from peers.machine import Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import randn, tensor_job


def product(m: Machine, rows: int, dtype: str, is_linear: bool) -> Job:
    """A few rows times a matrix that is far larger than the cache."""
    x = randn(m, (rows, 4096), dtype)
    w = randn(m, (11008, 4096), dtype).T if is_linear else randn(m, (4096, 11008), dtype)
    job, (out,) = tensor_job(m, tenon.matrix_mul, x, w)
    job.add("PyTorch", partial(torch.mm, x, w, out=out))
    return job


def decoding(m: Machine, kv_heads: int, dtype: str) -> Job:
    """One query for each of 32 heads, against a cache."""
    q = randn(m, (1, 32, 1, 128), dtype)
    k, v = (randn(m, (1, kv_heads, 131072 // kv_heads, 128), dtype) for _ in range(2))
    job, _ = tensor_job(m, tenon.attention, q, k, v)
    attend = functional.scaled_dot_product_attention
    job.add("PyTorch", partial(attend, q, k, v, enable_gqa=True))
    job.add("PyTorch", partial(attend, q.view(1, kv_heads, -1, 128), k, v))
    job.compared = 1
    return job


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Generation")
    for dtype in ("float32", "bfloat16"):
        for count in (1, 4, 8):
            for is_linear, order in ((True, "[11008, 4096]^T"), (False, "[4096, 11008]")):
                rows.add(f"{count} x {order} {dtype}", product, count, dtype, is_linear)
        for kv_heads in (32, 8):
            name = f"One query, {kv_heads} heads of {131072 // kv_heads} keys, {dtype}"
            rows.add(name, decoding, kv_heads, dtype)
    return rows
