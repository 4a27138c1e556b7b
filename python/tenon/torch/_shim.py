"""Loads the compiled shim. shim/exports.cpp describes its functions."""

import ctypes
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

import torch

import tenon
from tenon.torch._build import BuildError, built_shim
from tenon.torch._operators import OPERATORS, RANDOM_OPERATORS

_TEXT, _FLAG, _NUMBER = ctypes.c_char_p, ctypes.c_bool, ctypes.c_int64
# The type that each function returns, and then those of its arguments.
_SIGNATURES: dict[str, list[Any]] = {
    "start": [_TEXT, _FLAG],
    "operators": [_TEXT],
    "install": [None, _TEXT, _FLAG, _FLAG],
    "take_installed_counts": [_TEXT],
    "open_log": [_NUMBER, _TEXT],
    "close_log": [None, _NUMBER],
    "take_logged_counts": [_TEXT, _NUMBER],
    "gpu_options": [_TEXT, ctypes.c_int, _FLAG],
}

_loading = threading.Lock()


def _shares_openmp() -> bool:
    """Whether Tenon and PyTorch were bound to one OpenMP runtime, and so to one set of threads."""

    def runtime_of(path: Any) -> int | None:
        function = getattr(ctypes.CDLL(path), "omp_get_max_threads", None)
        return function and ctypes.cast(function, ctypes.c_void_p).value

    return runtime_of(tenon._core.__file__) == runtime_of(torch._C.__file__)


@cache
def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(built_shim()))
    except OSError:  # A file in the cache may be damaged, or built for another system's libraries.
        try:
            library = ctypes.CDLL(str(built_shim(again=True)))
        except OSError as error:
            raise BuildError(f"Tenon's routes for PyTorch could not be loaded: {error}") from None
    for name, (returned, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"tenon_torch_{name}")
        function.restype, function.argtypes = returned, arguments
    if failure := library.tenon_torch_start(_shares_openmp()):
        raise BuildError(f"PyTorch {torch.__version__} refused Tenon's routes: {failure.decode()}")
    return library


def shim() -> ctypes.CDLL:
    """The shim, with its routes registered. It is compiled first if need be."""
    with _loading:
        return _load()


def chosen(only: Iterable[str] | None) -> frozenset[str]:
    """The operators that an argument named `only` stands for."""
    if only is None:
        return OPERATORS
    names = frozenset([only] if isinstance(only, str) else only)
    if unknown := sorted(names - OPERATORS - RANDOM_OPERATORS):
        raise ValueError(f"only names {unknown}, which are not among {sorted(OPERATORS)}")
    return names


def spelled(names: Iterable[str]) -> bytes:
    return " ".join(names).encode()


def rows(counts: bytes) -> list[list[str]]:
    return [line.split("\t") for line in counts.decode().splitlines()]
