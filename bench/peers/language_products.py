"""The operators of language models that arithmetic bounds. These rows are for the CPU."""

from functools import partial

import torch
from torch.nn import functional

import tenon
from peers import spellings
from peers.language import random_offsets
from peers.machine import Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import randn, tensor_job


def grouped(m: Machine, rows: int, groups: int, width: int, dtype: str, of_weights: bool) -> Job:
    a, offsets = randn(m, (rows, 1024), dtype), random_offsets(groups, rows)
    b, ends = randn(m, (groups, width, 1024), dtype).mT, offsets[1:].int()
    if of_weights:
        grad = randn(m, (rows, width), dtype)
        job, _ = tensor_job(m, tenon.grouped_matrix_mul_backward_weight, grad, a, offsets)
        job.add("PyTorch", partial(spellings.grouped_gradient, grad, a, offsets))
    else:
        job, _ = tensor_job(m, tenon.grouped_matrix_mul, a, b, offsets)
        job.add("PyTorch", partial(spellings.grouped_product, a, b, offsets))
        job.add("PyTorch", partial(torch._grouped_mm, a, b, ends))
    job.flops = 2 * rows * 1024 * width
    return job


def one_product(m: Machine) -> Job:
    """The same arithmetic as the first grouped row, as one MatrixMul."""
    a, b = randn(m, (4096, 1024)), randn(m, (1024, 1024)).T
    job, (out,) = tensor_job(m, tenon.matrix_mul, a, b)
    job.add("PyTorch", partial(torch.mm, a, b, out=out))
    job.flops = 2 * 4096 * 1024 * 1024
    return job


def packed(m: Machine, documents: int) -> Job:
    q, k, v = (randn(m, (1, 8192, 8, 64)).transpose(1, 2) for _ in range(3))
    offsets = random_offsets(documents, 8192).unique()
    attend = partial(tenon.attention, q_offsets=offsets, causal=True)
    job, _ = tensor_job(m, attend, q, k, v)
    job.add("PyTorch", partial(spellings.attend_by_document, q, k, v, offsets))
    job.compared, job.flops = 1, 2 * 8 * 64 * int(offsets.diff().square().sum())
    return job


def windowed(m: Machine, window: int) -> Job:
    """PyTorch takes a stretch of queries at a time, with a mask for the keys that those can see."""
    q, k, v = (randn(m, (1, 8, 8192, 64)) for _ in range(3))
    job, _ = tensor_job(m, tenon.attention, q, k, v, causal=True, window_left=window)
    distances = torch.arange(window, window + 256)[:, None] - torch.arange(window + 256)
    mask = torch.where((distances >= 0) & (distances <= window), 0, -torch.inf)

    def stretch(first: int) -> object:
        keys = slice(max(first - window, 0), first + 256)
        inputs = q[:, :, first : first + 256], k[:, :, keys], v[:, :, keys]
        return functional.scaled_dot_product_attention(*inputs, mask[:, keys.start - keys.stop :])

    job.add("PyTorch", lambda: torch.cat([stretch(first) for first in range(0, 8192, 256)], 2))
    job.compared, job.flops = 1, 4 * 8 * 64 * (8192 - window // 2) * window
    return job


def linear_loss(m: Machine, rows: int, classes: int, dim: int) -> Job:
    weight = randn(m, (classes, dim)).mul_(0.05)
    inputs = randn(m, (rows, dim)), weight, torch.randint(classes, (rows,))
    job, _ = tensor_job(m, tenon.linear_cross_entropy, *inputs, return_grad=True)
    job.add("PyTorch", partial(spellings.linear_loss, *inputs))

    def unfused() -> object:
        src, _, labels = inputs
        times = partial(tenon.matrix_mul, handle=m.handle)
        logits = times(src, weight.T)
        both = {"return_grad": True, "out": (None, logits), "handle": m.handle}
        loss = tenon.cross_entropy(logits, labels, **both).loss  # type: ignore[call-overload]
        return loss, times(logits, weight), times(logits.T, src)

    job.add("Tenon unfused", unfused)
    job.flops = 6 * rows * classes * dim
    return job


def workloads(device: str) -> list[Workload]:
    if device != "cpu":
        return []
    rows = Workloads("Grouped products")
    for count, groups, width, dtype in (
        (4096, 8, 1024, "float32"),
        (4096, 64, 512, "float32"),
        (4096, 8, 1024, "bfloat16"),
    ):
        for of_weights, name in ((False, "forward"), (True, "weights")):
            title = f"[{count}, 1024] to {width} in {groups} groups, {dtype}, {name}"
            rows.add(title, grouped, count, groups, width, dtype, of_weights)
    rows.add("[64, 1024] to 1024 in 32 groups, float32", grouped, 64, 32, 1024, "float32", False)
    rows.add("[4096, 1024] to 1024 as one MatrixMul", one_product)
    rows.group = "Attention on 8192 tokens"
    for documents in (8, 128):
        rows.add(f"{documents} packed documents", packed, documents)
    for window in (128, 512, 2048):
        rows.add(f"A window of {window}", windowed, window)
    rows.group = "LinearCrossEntropy"
    for sizes in ((2048, 32000, 256), (2048, 16000, 768)):
        rows.add("{} rows, {} classes, {} wide".format(*sizes), linear_loss, *sizes)
    return rows
