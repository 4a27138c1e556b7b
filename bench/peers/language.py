"""The operators of language, graph and recommender models. These rows are for the CPU."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import tenon
from peers import spellings
from peers.machine import Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import add_pytorch, bytes_in, randn, tensor_job, views

NODES, EDGES = 200_000, 2_400_000


def random_offsets(segments: int, rows: int) -> Any:
    """Some segments are several times as long as the mean, and some are nearly empty."""
    cuts = torch.randint(rows + 1, (segments - 1,), generator=torch.Generator().manual_seed(0))
    return torch.cat([torch.tensor([0]), cuts.sort().values, torch.tensor([rows])])


def rope(m: Machine, dtype: str, interleaved: bool) -> Job:
    x, angles = randn(m, (4, 2048, 32, 128), dtype).transpose(1, 2), randn(m, (2048, 64))
    inputs = x, angles.cos(), angles.sin()
    job, _ = tensor_job(m, tenon.rope, *inputs, interleaved=interleaved)
    return add_pytorch(m, job, partial(spellings.rope, interleaved=interleaved), *inputs)


def sample(m: Machine, top_k: int | None, top_p: float) -> Job:
    logits = randn(m, (16, 128256)).mul_(3)
    job, _ = tensor_job(m, tenon.sample, logits, seed=0, top_k=top_k, top_p=top_p)
    job.add("PyTorch", partial(spellings.sample, logits, top_k, top_p))
    job.compared = 0
    return job


def route(m: Machine, experts: int, k: int) -> Job:
    logits = randn(m, (16384, experts))
    job, _ = tensor_job(m, tenon.moe_route, logits, k=k, renormalize=True)
    job.add("PyTorch", partial(spellings.route, logits, k))
    job.compared = 1
    return job


def combine(m: Machine, k: int, is_backward: bool) -> Job:
    gates, _, tokens, places, _ = tenon.moe_route(randn(m, (16384 // k, 16)), k=k)
    src, grad = randn(m, (16384, 1024)), randn(m, (len(gates), 1024))
    if is_backward:
        job, _ = tensor_job(m, tenon.moe_combine_backward, grad, src, places, tokens, gates)
        return add_pytorch(m, job, spellings.combine_backward, grad, src, places, tokens, gates)
    job, _ = tensor_job(m, tenon.moe_combine, src, places, gates)
    return add_pytorch(m, job, spellings.combine, src, places, gates)


def binary_loss(m: Machine, with_gradient: bool) -> Job:
    logits, targets = randn(m, (16384, 1000)), randn(m, (16384, 1000)).sigmoid_()
    job, _ = tensor_job(m, tenon.binary_cross_entropy, logits, targets, return_grad=with_gradient)

    def pytorch(x: Any, y: Any) -> Any:
        loss = functional.binary_cross_entropy_with_logits(x, y)
        return (loss, x.sigmoid().sub_(y).div_(x.numel())) if with_gradient else loss

    return add_pytorch(m, job, pytorch, logits, targets)


def soft_loss(m: Machine) -> Job:
    logits, labels = randn(m, (16384, 1000)), randn(m, (16384, 1000)).softmax(1)
    job, _ = tensor_job(m, tenon.cross_entropy, logits, labels)
    return add_pytorch(m, job, functional.cross_entropy, logits, labels)


def segments(m: Machine, mode: str, width: int) -> Job:
    x = randn(m, (min(EDGES, 40_000_000 // width), width))
    indptr = random_offsets(len(x) // 12, len(x))
    by_owner = spellings.owners(indptr), len(indptr) - 1
    if mode == "softmax":
        job, _ = tensor_job(m, tenon.segment_softmax, x, indptr)
        return add_pytorch(m, job, lambda v: spellings.edge_softmax(v, *by_owner), x)
    job, _ = tensor_job(m, tenon.segment_reduce, x, indptr, mode=mode)
    if mode == "sum":
        job.add("PyTorch", partial(torch.segment_reduce, x, mode, offsets=indptr))
    return add_pytorch(m, job, lambda v: spellings.by_scatter(v, *by_owner, mode), x)


def edge_products(m: Machine, row: tuple[int, ...], is_sampled: bool) -> Job:
    """The scores of graph attention, or its weighted sum."""
    indptr, columns = (
        random_offsets(NODES // 4, EDGES // 4),
        torch.randint(NODES // 4, (EDGES // 4,)),
    )
    a, b, rows = (
        randn(m, (NODES // 4, *row)),
        randn(m, (NODES // 4, *row)),
        spellings.owners(indptr),
    )
    if not is_sampled:
        values = randn(m, (len(columns), row[0]))
        job, _ = tensor_job(m, tenon.csr_mat_mul, indptr, columns, values, b)
        return add_pytorch(
            m,
            job,
            lambda w, x: torch.zeros_like(x).index_add_(0, rows, x[columns] * w[..., None]),
            values,
            b,
        )
    job, _ = tensor_job(m, tenon.csr_sampled_mat_mul, indptr, columns, a, b)
    if len(row) == 1:
        pattern = torch.sparse_csr_tensor(
            indptr, columns, torch.zeros(len(columns)), (len(a), len(b)), check_invariants=False
        )
        job.add("PyTorch", lambda: torch.sparse.sampled_addmm(pattern, a, b.T, beta=0).values())
    return add_pytorch(m, job, lambda x, y: (x[rows] * y[columns]).sum(-1), a, b)


def scatter_mean(m: Machine) -> Job:
    inputs = randn(m, (50_000, 64)), torch.randint(50_000, (600_000,)), randn(m, (600_000, 64))
    job, _ = tensor_job(m, tenon.scatter, *inputs, reduction="mean")
    return add_pytorch(
        m, job, lambda x, i, u: x.scatter_reduce(0, i[:, None].expand_as(u), u, "mean"), *inputs
    )


def search(m: Machine, length: int) -> Job:
    inputs = randn(m, (length,)).sort().values, randn(m, (2_000_000,))
    job, (out,) = tensor_job(m, tenon.search_sorted, *inputs)
    job.add("PyTorch", partial(torch.searchsorted, *inputs, out=out))
    return job


def repeat(m: Machine, row: tuple[int, ...], count: int) -> Job:
    x, repeats = randn(m, (count, *row)), torch.randint(9, (count,))
    total = int(repeats.sum())
    job, _ = tensor_job(m, tenon.repeat_interleave, x, repeats, capacity=total)
    job.add("PyTorch", partial(x.repeat_interleave, repeats, 0, output_size=total))
    job.add("NumPy", partial(x.numpy().repeat, repeats.numpy(), 0))
    job.compared = 1
    return job


def sparse_step(m: Machine, method: str, states: int) -> Job:
    tables = [randn(m, (500_000, 64)).abs_() for _ in range(1 + states)]
    tensors = [*tables, torch.randint(500_000, (200_000,)), randn(m, (200_000, 64))]
    scalars = {"learning_rate": 1e-3} | ({"step": 0} if method == "adam" else {})
    function = getattr(tenon, f"sparse_{method}")
    step = partial(function, *views(m, tensors), **scalars, in_place=True, handle=m.handle)
    touched = len(tensors[-2].unique()) * 256 * len(tables)
    job = Job(2 * touched + bytes_in(tensors[-2:]), step, step, compared=0, updated_bytes=touched)
    job.add("PyTorch", partial(spellings.sparse_step, method, 1e-3, *tensors))
    return job


def dense_step(m: Machine, function: Any, dtype: str, **options: bool) -> Job:
    lists = [[randn(m, (768, 768), dtype).abs_() for _ in range(40)] for _ in range(4)]
    step = partial(function, *lists, learning_rate=1e-3, step=0, in_place=True, **options)

    def own() -> Any:
        return step(handle=m.handle)[0]

    size = bytes_in(lists[0])
    job = Job(7 * size, own, own, compared=0, updated_bytes=3 * size)
    if function is tenon.lamb:
        return add_pytorch(m, job, partial(spellings.lamb_step, 1e-3), *lists)
    if options:
        return add_pytorch(m, job, partial(spellings.adamw_step_at_random, 1e-3), *lists)
    rule = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.01, "lr": 1e-3}
    rule |= {"amsgrad": False, "maximize": False}
    steps = [torch.ones(()) for _ in lists[0]]
    job.add("PyTorch", partial(torch._fused_adamw_, *lists, [], steps, **rule))
    return job


def workloads(device: str) -> list[Workload]:
    if device != "cpu":
        return []
    rows = Workloads("Rope and sampling")
    for dtype in ("float32", "bfloat16"):
        for interleaved, pairing in ((False, "halves"), (True, "interleaved")):
            rows.add(f"Rope [4, 32, 2048, 128] {dtype}, {pairing}", rope, dtype, interleaved)
    for top_k, top_p in ((None, 1), (50, 0.9), (None, 0.9)):
        rows.add(f"Sample [16, 128256], top_k {top_k}, top_p {top_p}", sample, top_k, top_p)
    rows.group = "Experts"
    for experts, k in ((8, 2), (128, 8)):
        rows.add(f"Route 16384 tokens to {k} of {experts}", route, experts, k)
        for is_backward, name in ((False, "Combine"), (True, "Combine backward")):
            rows.add(f"{name} [16384, 1024] by {k}", combine, k, is_backward)
    rows.group = "Losses"
    rows.add("Binary loss [16384, 1000]", binary_loss, False)
    rows.add("Binary loss [16384, 1000] with its gradient", binary_loss, True)
    rows.add("Soft labels [16384, 1000]", soft_loss)
    rows.group = "Graphs"
    for mode, width in (
        ("sum", 1),
        ("sum", 128),
        ("mean", 16),
        ("max", 64),
        ("softmax", 1),
        ("softmax", 8),
    ):
        rows.add(f"Segment {mode}, 12 rows of {width}", segments, mode, width)
    for row in ((64,), (8, 8)):
        rows.add(f"Sampled product of {list(row)}", edge_products, row, True)
    rows.add("CSR product with heads [8, 8]", edge_products, (8, 8), False)
    rows.add("Scatter mean of [600000, 64]", scatter_mean)
    for length in (100, 1_000_000):
        rows.add(f"Search for 2000000 values among {length}", search, length)
    for shape, count in (((), 2_000_000), ((64,), 100_000)):
        rows.add(f"Repeat {[count, *shape]} up to 8 times", repeat, shape, count)
    rows.group = "Optimisers"
    for states, method in enumerate(("sgd", "adagrad", "adam")):
        rows.add(f"Sparse {method}, 200000 rows of 64", sparse_step, method, states)
    rows.add("Lamb, 24M weights", dense_step, tenon.lamb, "float32")
    rows.add("AdamW, 24M weights, all in bf16", dense_step, tenon.adamw, "bfloat16")
    at_random = partial(dense_step, stochastic_rounding=True)
    rows.add("The same with stochastic rounding", at_random, tenon.adamw, "bfloat16")
    return rows
