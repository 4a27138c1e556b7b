"""Recurrent layers, for inference and for a step of training."""

from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import tenon
from peers.machine import Call, Cpu, Machine
from peers.measure import Job, Workload, Workloads
from peers.tensors import randn, tensor_job, zeros_like

# PyTorch's module, Tenon's functions, and where each of ONNX's gates is among PyTorch's.
CELLS: dict[str, Any] = {
    "LSTM": (torch.nn.LSTM, tenon.lstm, tenon.lstm_backward, [0, 3, 1, 2]),
    "GRU": (torch.nn.GRU, tenon.gru, tenon.gru_backward, [1, 0, 2]),
}


def stacked(tensors: Any) -> list[Any]:
    """Tenon's two weights and two biases, from PyTorch's four for each direction."""
    given = [x.detach() for x in tensors]
    return [torch.stack(given[i::4]) for i in range(4)]


def run_module(module: Any, src: Any, lengths: Any) -> Any:
    """`dst` of a padded batch. PyTorch takes lengths only as a packed sequence."""
    if lengths is None:
        return module(src)[0]
    packed = pack_padded_sequence(src, lengths, enforce_sorted=False)
    return pad_packed_sequence(module(packed)[0], total_length=len(src))[0]


def onnx_layer(threads: int, module: Any, src: Any, lengths: Any = None) -> Call:
    """The same layer on ONNX Runtime. Its weights are constants, which it packs beforehand."""
    import onnx
    import onnxruntime
    from onnx import helper

    order = CELLS[module.mode][3]
    w, r, *biases = (
        x.unflatten(1, (len(order), -1))[:, order].flatten(1, 2)
        for x in stacked(module.parameters())
    )
    constants = {"W": w, "R": r, "B": torch.cat(biases, 1)}
    if lengths is not None:
        constants["L"] = lengths.int()
    attributes: dict[str, Any] = {"linear_before_reset": 1} if module.mode == "GRU" else {}
    attributes["direction"] = "bidirectional" if module.bidirectional else "forward"
    size = module.hidden_size
    node = helper.make_node(module.mode, ["X", *constants], ["Y"], hidden_size=size, **attributes)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "XY")
    values = [onnx.numpy_helper.from_array(each.numpy(), name) for name, each in constants.items()]
    graph = helper.make_graph([node], module.mode, [x], [y], values)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin through the next library's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), options)
    given = {"X": src.numpy()}
    return lambda: runtime.run(None, given)[0].swapaxes(1, 2)


def layer(m: Machine, cell: str, sizes: tuple[int, ...], dtype: str, notes: str) -> Job:
    time, batch, inputs, hidden = sizes
    make, forward, backward, _ = CELLS[cell]
    src = randn(m, (time, batch, inputs), dtype)
    module = make(inputs, hidden, bidirectional="both ways" in notes).to(src)
    weights = stacked(module.parameters())
    lengths = torch.linspace(time, time // 3, batch).long() if "lengths" in notes else None
    options = {} if lengths is None else {"lengths": lengths.to(src.device)}
    job, (dst, *_) = tensor_job(m, forward, src, *weights, **options)
    job.compared = 1
    if isinstance(m, Cpu):
        positions = time * batch if lengths is None else int(lengths.sum())
        job.flops = 2 * positions * (weights[0].numel() + weights[1].numel())
    if "training" not in notes:
        job.add("PyTorch", torch.no_grad()(partial(run_module, module, src, lengths)))
        if isinstance(m, Cpu) and dtype == "float32":
            job.add("ONNX Runtime", onnx_layer(m.threads, module, src, lengths))
        return job

    grad, leaf = dst.normal_(), src.detach().requires_grad_()

    def step(results: Any = None, gradients: Any = None) -> Any:
        given = {**options, "handle": m.handle}
        saved = forward(src, *weights, return_saved=True, out=results, **given).saved
        return backward(grad, src, *weights[:2], saved, out=gradients, **given)

    def pytorch() -> Any:
        dst = run_module(module, leaf, lengths)
        return torch.autograd.grad(dst, [leaf, *module.parameters()], grad)

    room = forward(src, *weights, return_saved=True, handle=m.handle), step()
    out = [tuple(None if x is None else zeros_like(m, x) for x in each) for each in room]
    job.preallocated, job.allocating, job.flops = partial(step, *out), step, 3 * job.flops
    job.add("PyTorch", pytorch)
    return job


def workloads(device: str) -> list[Workload]:
    rows = Workloads("Recurrent layers")
    # The sizes are time, batch, inputs and hidden.
    for cell, sizes, dtype, notes in (
        ("LSTM", (200, 1, 80, 256), "float32", "inference"),
        ("LSTM", (1, 1, 512, 512), "float32", "inference"),
        ("GRU", (100, 1, 32, 32), "float32", "inference"),
        ("LSTM", (50, 8, 1024, 1024), "float32", "inference"),
        ("GRU", (64, 128, 64, 128), "float32", "both ways, inference"),
        ("LSTM", (100, 16, 512, 512), "bfloat16", "inference"),
        ("LSTM", (35, 20, 650, 650), "float32", "training"),
        ("LSTM", (100, 32, 256, 256), "float32", "both ways, training"),
        ("LSTM", (100, 32, 256, 256), "float32", "both ways, lengths, training"),
        ("LSTM", (100, 128, 16, 64), "float32", "training"),
        ("GRU", (100, 16, 512, 512), "float32", "training"),
        ("LSTM", (50, 64, 512, 512), "bfloat16", "training"),
        ("GRU", (100, 32, 256, 256), "bfloat16", "both ways, training"),
    ):
        title = "{} of {} steps, batch {}, {} to {}, {}, {}".format(cell, *sizes, dtype, notes)
        rows.add(title, layer, cell, sizes, dtype, notes)
    return rows
