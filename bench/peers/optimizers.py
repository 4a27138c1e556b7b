"""Optimisers and the gradient norm over the 148 tensors of GPT-2 124M, on either device."""

from functools import partial
from typing import Any

import torch
from torch.optim.adamw import adamw as torch_adamw
from torch.optim.sgd import sgd as torch_sgd

import tenon
from peers.data import Shape
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.runtimes import compiled
from peers.tensors import add_pytorch, bytes_in, randn, tensor_job, views, zeros_like

RATE = 0.1  # High enough for one step to show in the check.


def gpt2_shapes(width: int = 768) -> list[Shape]:
    norm: list[Shape] = [(width,), (width,)]

    def linear(inputs: int, outputs: int) -> list[Shape]:
        return [(outputs * width, inputs * width), (outputs * width,)]

    block = norm + linear(1, 3) + linear(1, 1) + norm + linear(1, 4) + linear(4, 1)
    return [(50257, width), (1024, width), *block * 12, *norm]


def _compiles(m: Machine) -> bool:
    """On the CPU, the fused steps are at the floor, and foreach AdamW fails to compile."""
    return m.compiles and not isinstance(m, Cpu)


def _stepping(m: Machine, function: Any, states: int, **options: Any) -> tuple[Job, list[Any]]:
    """A job that updates in place, and its weights, gradients and states, which the peers share."""
    grads = [randn(m, shape) for shape in gpt2_shapes()]
    weights, *state = ([zeros_like(m, grad) for grad in grads] for _ in range(1 + states))
    lists = [weights, grads, *state]
    rate = torch.tensor(RATE, device=grads[0].device)
    call = partial(function, *views(m, lists), learning_rate=rate, **options, handle=m.handle)

    def reset() -> None:
        for tensors, value in zip([weights, *state], [1] + [0] * states, strict=True):
            for tensor in tensors:
                tensor.fill_(value)

    floor_bytes = bytes_in(lists, weights, state)
    job = Job(floor_bytes, lambda: call(in_place=True)[0], lambda: call()[0], [], reset, 1e-4)
    job.updated_bytes = bytes_in(weights, state)
    return job, lists


def sgd(m: Machine) -> Job:
    shared = {"momentum": 0.9, "weight_decay": 1e-2, "nesterov": False}
    job, lists = _stepping(m, tenon.sgd, 1, **shared)

    def step(**way: bool) -> Any:
        torch_sgd(*lists, **way, **shared, lr=RATE, dampening=0, maximize=False)
        return lists[0]

    job.add("PyTorch", partial(step, fused=True), partial(step, foreach=True))
    if _compiles(m):
        job.add("torch.compile", compiled(lambda: step(foreach=True)))
    return job


def adamw(m: Machine) -> Job:
    shared = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.1}
    job, lists = _stepping(m, tenon.adamw, 2, step=0, **shared)
    on_host = [torch.zeros(()) for _ in lists[0]]
    on_device = [count.to(lists[0][0].device, copy=True) for count in on_host]
    reset_lists = job.reset

    def reset() -> None:
        reset_lists()
        for count in on_host + on_device:
            count.zero_()

    def step(counts: list[Any], **way: bool) -> Any:
        torch_adamw(*lists, [], counts, **way, **shared, lr=RATE, amsgrad=False, maximize=False)
        return lists[0]

    job.reset = reset
    job.add("PyTorch", partial(step, on_device, fused=True), partial(step, on_host, foreach=True))
    if _compiles(m):
        job.add("torch.compile", compiled(lambda: step(on_device, foreach=True, capturable=True)))
    return job


def grad_norm(m: Machine) -> Job:
    grads = [randn(m, shape) for shape in gpt2_shapes()]
    job, _ = tensor_job(m, tenon.grad_norm, grads, max_norm=1)
    job.compared, job.tolerance = 1, 2e-2  # On the CPU, PyTorch adds up long runs in float32.
    flat = [grad.view(-1) for grad in grads]
    job.add("PyTorch", lambda: torch.stack([x.dot(x) for x in flat]).sum().sqrt())
    return add_pytorch(m, job, partial(torch.nn.utils.get_total_norm, foreach=True), grads)


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Optimisers")
    for name, prepare in (("Sgd with momentum", sgd), ("AdamW", adamw), ("GradNorm", grad_norm)):
        rows.add(f"{name}, GPT-2 124M", prepare)
    return rows
