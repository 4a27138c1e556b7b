"""As much of CuPy as Tenon uses, over the CUDA emulator, whose memory the host can read.

Work runs only when its stream is waited for, so a call on the wrong stream gives a wrong result.
CuPy's traps are kept: see `ExternalStream.__exit__` and `ndarray.__dlpack__`.
"""

import ctypes
import math
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenon import _core

_DEVICES = 2
_runtime = ctypes.CDLL(_core.__file__)
_runtime.emulated_malloc.restype = _runtime.emulated_stream.restype = ctypes.c_void_p
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    )


class Device:
    def __init__(self, device: int | None = None) -> None:
        self.id = _runtime.emulated_device() if device is None else device
        self._outer: list[int] = []

    def __enter__(self) -> "Device":
        self._outer.append(Device().id)
        assert _runtime.emulated_set_device(self.id) == 0
        return self

    def __exit__(self, *error: object) -> None:
        assert _runtime.emulated_set_device(self._outer.pop()) == 0


class ExternalStream:
    def __init__(self, ptr: int, device_id: int = -1) -> None:
        self.ptr, self.device_id = ptr, device_id

    def use(self) -> "ExternalStream":
        if self.device_id not in (-1, Device().id):
            raise RuntimeError("the stream is not on the current device")
        _current[Device().id] = self
        return self

    def __enter__(self) -> "ExternalStream":
        _entered[Device().id].append(self.use())
        return self

    def __exit__(self, *error: object) -> None:
        """Goes back to the stream of the enclosing `with`, whatever `use` has set since."""
        entered = _entered[Device().id]
        entered.pop()
        entered[-1].use()

    def synchronize(self) -> None:
        assert _runtime.emulated_wait(ctypes.c_void_p(self.ptr)) == 0


class Stream(ExternalStream):
    def __init__(self) -> None:
        super().__init__(_runtime.emulated_stream(), Device().id)


# For each device, its current stream, and those of the `with` statements under way.
_current = [ExternalStream(0)] * _DEVICES
_entered = [[stream] for stream in _current]

cuda = types.SimpleNamespace(
    Device=Device,
    ExternalStream=ExternalStream,
    Stream=Stream,
    get_current_stream=lambda: _current[Device().id],
    runtime=types.SimpleNamespace(getDeviceCount=lambda: _DEVICES),
)


class ndarray:
    def __init__(self, host: Any, device: Device) -> None:
        self._host, self.device = host, device
        self.shape, self.strides, self.dtype = host.shape, host.strides, host.dtype
        self.data = types.SimpleNamespace(ptr=host.ctypes.data)

    def __dlpack__(self, *, stream: int) -> object:
        is_bfloat16 = self.dtype.name == "bfloat16"  # Which NumPy does not export.
        capsule = (self._host.view(np.uint16) if is_bfloat16 else self._host).__dlpack__()
        tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
        tensor.device_type, tensor.device_id = 2, self.device.id  # CUDA.
        if is_bfloat16:
            tensor.code = 4
        # CuPy 13.4 to 14.2 divide each stride by the element size as unsigned numbers.
        for axis, stride in enumerate(self.strides if tensor.strides else ()):
            tensor.strides[axis] = stride % 2**64 // self.dtype.itemsize
        return capsule

    def __getitem__(self, key: Any) -> "ndarray":
        return ndarray(self._host[key], self.device)

    def transpose(self, axes: Sequence[int]) -> "ndarray":
        return ndarray(self._host.transpose(axes), self.device)

    def astype(self, dtype: Any) -> "ndarray":
        return asarray(self.get().astype(dtype))

    def get(self) -> Any:
        with self.device:
            cuda.get_current_stream().synchronize()
        return self._host.copy()

    def tolist(self) -> Any:
        return self.get().tolist()


class OutOfMemoryError(MemoryError):
    pass


def empty(shape: Sequence[int], dtype: Any) -> ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize + 1
    address = _runtime.emulated_malloc(ctypes.c_size_t(size))
    if address is None:
        raise OutOfMemoryError(f"{size} bytes")
    return ndarray(np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address)), Device())


def asarray(values: Any) -> ndarray:
    values = np.asarray(values)
    array = empty(values.shape, values.dtype)
    array._host[...] = values
    return array
