"""The functions of onednn_peers.cpp, which is compiled on first use."""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

from peers import native

Five = ctypes.c_int64 * 5


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", Five),
        ("strides", Five),
    )


@cache
def _library() -> ctypes.CDLL:
    library = native.load("onednn_peers.cpp", "-ldnnl")
    library.convolution.restype = library.product.restype = ctypes.c_void_p
    library.peak.restype = ctypes.c_double
    return library


def jobs(
    name: str, tensors: list[Any], result: Any, *settings: tuple[int, ...]
) -> list[Callable[[], Any]]:
    """A call for each of the settings under which oneDNN has tuned code."""
    library = _library()
    described = [
        ctypes.byref(_Tensor(x.data_ptr(), x.dim(), Five(*x.shape), Five(*x.stride())))
        for x in tensors
    ]

    def call_of(job: ctypes.c_void_p) -> Callable[[], Any]:
        def run() -> Any:
            library.run(job)
            return result

        weakref.finalize(run, library.release, job)
        return run

    made = (getattr(library, name)(*described, *each) for each in settings)
    return [call_of(ctypes.c_void_p(job)) for job in made if job]


def spin() -> float:
    """Computes at the processor's peak for a few milliseconds. Returns the operations."""
    return float(_library().peak(ctypes.c_int64(1_000_000)))
