"""Specs of the recurrent layers."""

from typing import Any

import torch

from peers.recurrent import CELLS, onnx_layer, run_module, stacked
from peers.sweep.case import Case, Peer, spec
from peers.sweep.draw import Draw

MOST_MULTIPLICATIONS = 1_000_000_000


@spec("Lstm", "LstmBackward", "Gru", "GruBackward", is_dense=True)
def layer(d: Draw) -> Case:
    make, forward, backward, order = CELLS[d.operator.removesuffix("Backward").upper()]
    dtype, directions = d.float_dtype(), d.one_of(1, 1, 2)
    # Without instructions for them, PyTorch takes seconds over 16-bit products of any size.
    most = min(MOST_MULTIPLICATIONS // (1 if dtype.itemsize > 2 else 10), 20_000 * d.size)
    while True:
        time, batch = d.one_of(1, 10, 35, 50, 100, 200), d.one_of(1, 1, 4, 8, 16, 20, 32, 64, 128)
        hidden = d.one_of(32, 50, 64, 100, 128, 200, 256, 320, 512, 650, 1024)
        width = d.one_of(13, 40, 80, hidden, hidden, 2 * hidden)
        if time * batch * directions * len(order) * hidden * (width + hidden) <= most:
            break
    src = d.normal((time, batch, width), dtype)
    if d.chance(0.4):
        src = d.normal((batch, time, width), dtype).transpose(0, 1)
    shapes = [(directions, len(order) * hidden, *last) for last in ([width], [hidden], [], [])]
    weights = [d.normal(shape, dtype).mul_(0.5 * hidden**-0.5) for shape in shapes]
    lengths = d.integers(time, (batch,)) // 2 + (time + 1) // 2 if d.chance(0.25) else None
    options = {"lengths": lengths}

    def module_for(x: Any) -> Any:
        module = make(width, hidden, bidirectional=directions == 2, dtype=x.dtype)
        for i, parameter in enumerate(module.parameters()):
            parameter.data.copy_(weights[i % 4][i // 4])
        return module

    if not d.is_backward:
        run = torch.no_grad()(run_module)
        pytorch = Peer("PyTorch", run, lambda x, *_: (module_for(x), x, lengths))
        case = Case(forward, [src, *weights], options, pytorch)
        if dtype == torch.float32:

            def prepare(x: Any, *_: Any) -> Any:
                return [onnx_layer(torch.get_num_threads(), module_for(x), x, lengths)]

            case.others.append(Peer("ONNX Runtime", lambda session: session(), prepare))
        return case

    def record(grad: Any, x: Any, *_: Any) -> Any:
        module, leaf = module_for(x), x.detach().requires_grad_()
        return run_module(module, leaf, lengths), [leaf, *module.parameters()], grad

    def differentiate(*recorded: Any) -> Any:
        """The weights' gradients are stacked only for the check, which is in f64."""
        of_src, *others = torch.autograd.grad(*recorded, True)
        is_check = of_src.dtype != dtype
        return [of_src, *stacked(others)] if is_check else [of_src]

    result = forward(src, *weights, **options, return_saved=True)
    inputs = [d.like(result.dst), src, *weights[:2], result.saved]
    return Case(backward, inputs, options, Peer("PyTorch", differentiate, record))
