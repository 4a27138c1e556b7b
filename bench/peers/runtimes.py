"""Peers that take some setting up: ONNX Runtime on the CPU; torch.compile and CUB on the GPU."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from peers.machine import Call, Machine


def onnx_runtime(threads: int, op: str, inputs: list[Any], out: Any, **attributes: int) -> Call:
    """One ONNX node, writing into `out`."""
    import onnx
    import onnxruntime

    def declare(name: str, array: Any) -> Any:
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        return onnx.helper.make_tensor_value_info(name, dtype, array.shape)

    named = {f"x{i}": array for i, array in enumerate(inputs)}
    node = onnx.helper.make_node(op, list(named), ["y"], **attributes)
    graph = onnx.helper.make_graph(
        [node], op, [declare(*x) for x in named.items()], [declare("y", out)]
    )
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 18)], ir_version=8
    )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin through the next library's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = runtime.io_binding()
    for name, array in named.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y", "cpu", 0, out.dtype, out.shape, out.ctypes.data)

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
    with tempfile.TemporaryDirectory() as directory:
        library = Path(directory, "cub_select.so")
        source = Path(__file__).with_name("cub_select.cu")
        flags = ["-O3", "-std=c++17", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def cub_select(machine: Machine, x: Any, out: Any) -> Call:
    """The flat positions of the non-zeros of f32 or bool `x`."""
    select = _cub().select_f32 if x.dtype == np.float32 else _cub().select_bool
    scratch = machine.xp.empty(64 << 20, np.uint8)
    count = machine.xp.empty(1, np.int64)

    def run() -> Any:
        pointers = [ctypes.c_void_p(array.data.ptr) for array in (x, out, count, scratch)]
        if status := select(*pointers, ctypes.c_size_t(scratch.size), ctypes.c_int64(x.size)):
            raise RuntimeError(f"CUB failed with CUDA error {status}")
        return out

    return run
