"""As much of CuPy as Tenon uses, over the CUDA emulator, whose memory the host can read.

Work runs only when its stream is waited for, so a call on the wrong stream gives a wrong result.
"""

import contextlib
import ctypes
import types

import numpy as np

from tenon import _core

_runtime = ctypes.CDLL(_core.__file__)
_runtime.emulated_malloc.restype = _runtime.emulated_stream.restype = ctypes.c_void_p
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ExternalStream:
    def __init__(self, ptr, device_id=-1):
        self.ptr = ptr

    def __enter__(self):
        _streams.append(self)
        return self

    def __exit__(self, *error):
        _streams.pop()

    def synchronize(self):
        assert _runtime.emulated_wait(ctypes.c_void_p(self.ptr)) == 0


class Stream(ExternalStream):
    def __init__(self):
        super().__init__(_runtime.emulated_stream())


_streams = [ExternalStream(0)]
cuda = types.SimpleNamespace(
    Device=lambda device: ndarray.device,
    ExternalStream=ExternalStream,
    Stream=Stream,
    get_current_stream=lambda: _streams[-1],
)


class Device(contextlib.nullcontext):
    id = 0


class ndarray:
    device = Device()

    def __init__(self, host):
        self._host = host
        self.shape, self.strides, self.dtype = host.shape, host.strides, host.dtype
        self.data = types.SimpleNamespace(ptr=host.ctypes.data)

    def __dlpack__(self, *, stream):
        is_bfloat16 = self.dtype.name == "bfloat16"  # Which NumPy does not export.
        capsule = (self._host.view(np.uint16) if is_bfloat16 else self._host).__dlpack__()
        device_type = _capsule_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_int32.from_address(device_type).value = 2  # CUDA.
        if is_bfloat16:
            ctypes.c_uint8.from_address(device_type + 12).value = 4  # The code of the dtype.
        return capsule

    def transpose(self, axes):
        return ndarray(self._host.transpose(axes))

    def astype(self, dtype):
        return asarray(self.get().astype(dtype))

    def get(self):
        cuda.get_current_stream().synchronize()
        return self._host.copy()

    def tolist(self):
        return self.get().tolist()


def empty(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize + 1
    memory = (ctypes.c_char * size).from_address(_runtime.emulated_malloc(ctypes.c_size_t(size)))
    return ndarray(np.ndarray(shape, dtype, memory))


def asarray(values):
    values = np.asarray(values)
    array = empty(values.shape, values.dtype)
    array._host[...] = values
    return array
