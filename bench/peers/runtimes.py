"""Peers that take some setting up: ONNX Runtime on the CPU; torch.compile and CUB on the GPU."""

import ctypes
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from peers.machine import Call, Machine


def onnx_runtime(
    threads: int, op: str, inputs: list[Any], out: Any, opset: int = 18, **attributes: int
) -> Call:
    """One ONNX node, writing into `out`: an array, or a tuple of them."""
    import onnx
    import onnxruntime

    def declare(name: str, array: Any) -> Any:
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        return onnx.helper.make_tensor_value_info(name, dtype, array.shape)

    named = {f"x{i}": array for i, array in enumerate(inputs)}
    outputs = {f"y{i}": y for i, y in enumerate(out if isinstance(out, tuple) else [out])}
    node = onnx.helper.make_node(op, list(named), list(outputs), **attributes)
    graph = onnx.helper.make_graph(
        [node], op, [declare(*x) for x in named.items()], [declare(*y) for y in outputs.items()]
    )
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=8
    )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin through the next library's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = runtime.io_binding()
    for name, array in named.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def run() -> Any:
        runtime.run_with_iobinding(binding)
        return out

    return run


def compiled(function: Any, *tensors: Any) -> Call:
    torch.compiler.reset()  # Or the rows together would pass its limit on recompiling.
    function = torch.compile(function, dynamic=False)
    return lambda: function(*tensors)


@cache
def _cub() -> ctypes.CDLL:
    if built := os.environ.get("TENON_CUB_PEERS"):
        return ctypes.CDLL(built)
    with tempfile.TemporaryDirectory() as directory:
        library = Path(directory, "cub_peers.so")
        source = Path(__file__).with_name("cub_peers.cu")
        flags = ["-O3", "-std=c++17", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def cub(
    machine: Machine, name: str, arrays: list[Any], sizes: list[int], result: Any, room: int = 0
) -> Call:
    """A function of cub_peers.cu, with `room` bytes of scratch memory beyond the usual."""
    function = getattr(_cub(), name)
    scratch = machine.xp.empty(room + (512 << 20), np.uint8)

    def run() -> Any:
        start, *pointers = (ctypes.c_void_p(array.data.ptr) for array in (scratch, *arrays))
        numbers = map(ctypes.c_int64, sizes)
        if status := function(start, ctypes.c_size_t(scratch.size), *pointers, *numbers):
            raise RuntimeError(f"CUB failed with CUDA error {status}")
        return result

    return run
